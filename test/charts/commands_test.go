package charts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// script is the state of one file's run. Its release is named app, and lives in $NS.
type script struct {
	*h.Env
	*testscript.TestScript
	// hub holds the Release, beside the controller that all scripts share.
	hub       *h.Env
	installer string
	spec      map[string]any
	version   int
}

type scriptKey struct{}

// commands returns what a script can say. After "!" a command must fail, and stderr matches its error.
// An OBJECT is named as for kubectl, and a TEMPLATE is its JSONPath.
func commands() map[string]func(*testscript.TestScript, bool, []string) {
	all := map[string]func(s *script, args []string) error{
		// deploy [VALUES] installs or upgrades to the chart's next version, and helm3 and helm4 have that program do it.
		"deploy": func(s *script, args []string) error { return s.deploy(s.installer, args) },
		"helm3":  func(s *script, args []string) error { return s.deploy("helm3", args) },
		"helm4":  func(s *script, args []string) error { return s.deploy("helm4", args) },
		// declare YAML adds to the Release's spec, from the next deploy on.
		"declare":   func(s *script, args []string) error { return yaml.Unmarshal([]byte(args[0]), &s.spec) },
		"rollback":  func(s *script, args []string) error { return s.rollBack(args[0]) },
		"uninstall": func(s *script, _ []string) error { return s.uninstall() },
		"helm":      func(s *script, args []string) error { return s.helm("helm4", "", args...) },
		"kubectl":   (*script).kubectl,
		// has OBJECT [TEMPLATE TEXT] checks that an object exists, and what it says.
		"has": (*script).has,
		// save VARIABLE OBJECT TEMPLATE keeps what an object says.
		"save": func(s *script, args []string) error {
			text, err := s.read(args[1], args[2])
			s.Setenv(args[0], text)
			return err
		},
		// started [NAME...] checks which Jobs and bare Pods have started, in order.
		"started": func(s *script, args []string) error {
			return equal(strings.Join(s.Started(), " "), strings.Join(args, " "))
		},
		// history TEXT checks the revisions, as in '1 superseded, 2 deployed'.
		"history": func(s *script, args []string) error { return equal(s.Release(h.ChartName).History(), args[0]) },
	}
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range all {
		commands[name] = func(ts *testscript.TestScript, fails bool, args []string) {
			switch err := command(scriptOf(ts), args); {
			case (err != nil) != fails:
				ts.Fatalf("unexpected result: %v", err)
			case fails:
				_, _ = fmt.Fprintln(ts.Stderr(), err)
			}
		}
	}
	// await COMMAND repeats a command until it succeeds, or after "!" until it fails.
	commands["await"] = func(ts *testscript.TestScript, fails bool, args []string) {
		var err error
		if !h.Poll(func() bool { err = all[args[0]](scriptOf(ts), args[1:]); return (err != nil) == fails }) {
			ts.Fatalf("gave up waiting: %v", err)
		}
	}
	return commands
}

func scriptOf(ts *testscript.TestScript) *script {
	s := ts.Value(scriptKey{}).(*script)
	s.TestScript = ts
	return s
}

func equal(got, want string) error {
	if got != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
}

var (
	variable  = regexp.MustCompile(`\$\{[A-Z]+\}`)
	inVersion = regexp.MustCompile(`^(\d+)/(.*)`)
)

// expanded returns a file with ${NAME} replaced. Templates have their own use for $name.
func (s *script) expanded(file string) string {
	return variable.ReplaceAllStringFunc(s.ReadFile(file), func(name string) string { return os.Expand(name, s.Getenv) })
}

// chart returns the files of the present version. Those under N/ are only in version N, and those under kubectl/ in none.
func (s *script) chart() h.Files {
	helpers, err := os.ReadFile("testdata/_helpers.tpl")
	s.Must(err)
	files := h.Files{"_helpers.tpl": string(helpers)}
	s.Must(fs.WalkDir(os.DirFS(s.MkAbs(".")), ".", func(path string, entry fs.DirEntry, err error) error {
		switch version := inVersion.FindStringSubmatch(path); {
		case err != nil || entry.IsDir() || strings.HasPrefix(path, "kubectl/"):
		case version == nil:
			files[path] = s.expanded(path)
		case version[1] == strconv.Itoa(s.version):
			files[version[2]] = s.expanded(path)
		}
		return err
	}))
	return files
}

func (s *script) deploy(installer string, args []string) error {
	s.version++
	version, values := fmt.Sprint(s.version, ".0.0"), strings.Join(args, "\n")
	s.Setenv("VERSION", version)
	archive := s.Publish(version, s.chart())
	if installer != "pawl" {
		timeout, _ := s.spec["timeout"].(string)
		return s.helm(installer, values, "upgrade", h.ChartName, archive, "--install", "--create-namespace", "--values=-",
			"--reset-values", "--wait="+strconv.FormatBool(s.installer != "pawl"), "--timeout="+cmp.Or(timeout, "30s"))
	}
	s.spec["chart"], s.spec["valuesYAML"] = map[string]string{"version": version}, values
	s.spec["targetNamespace"] = s.Getenv("NS")
	spec, err := json.Marshal(s.spec)
	s.Must(err)
	if s.declaration().Get() == nil {
		s.hub.Declare(s.Namespace, string(spec))
	} else {
		s.declaration().Edit(string(spec))
	}
	// Whatever Pawl has deployed must also be what it compares with.
	return stall(s.declaration().Await("Ready without drift, or Stalled", func(object *v1alpha1.Release) bool {
		return stall(object) != nil ||
			is(object, v1alpha1.ConditionReady, metav1.ConditionTrue) && is(object, v1alpha1.ConditionDrifted, metav1.ConditionFalse)
	}))
}

func (s *script) rollBack(revision string) error {
	if s.installer != "pawl" {
		return s.helm(s.installer, "", "rollback", h.ChartName, revision, "--wait", "--timeout=30s")
	}
	_, err := h.Run("", h.Pawl, "rollback", "--namespace="+s.hub.Namespace, "--timeout="+h.Patience.String(), s.Namespace, revision)
	return err
}

func (s *script) uninstall() error {
	if s.installer != "pawl" {
		return s.helm(s.installer, "", "uninstall", h.ChartName, "--wait", "--timeout=30s")
	}
	generation := s.declaration().Get().Generation
	return stall(s.declaration().Delete().Await("deletion or Stalled", func(object *v1alpha1.Release) bool {
		return object == nil || (object.Generation > generation && stall(object) != nil)
	}))
}

func (s *script) declaration() *h.Release { return s.hub.Release(s.Namespace) }

func is(object *v1alpha1.Release, conditionType string, status metav1.ConditionStatus) bool {
	condition := h.Current(object, conditionType)
	return condition != nil && condition.Status == status
}

func stall(object *v1alpha1.Release) error {
	if !is(object, v1alpha1.ConditionStalled, metav1.ConditionTrue) {
		return nil
	}
	condition := h.Current(object, v1alpha1.ConditionStalled)
	return errors.New(condition.Reason + ": " + condition.Message)
}

func (s *script) helm(name, stdin string, args ...string) error {
	return s.run(stdin, map[string]string{"helm3": h.Cluster.Tools.Helm3, "helm4": h.Cluster.Tools.Helm4}[name], args...)
}

// kubectl gives the file after -f to the program as its input.
func (s *script) kubectl(args []string) error {
	var stdin string
	if i := slices.Index(args, "-f"); i >= 0 {
		stdin, args = s.expanded(args[i+1]), slices.Replace(slices.Clone(args), i+1, i+2, "-")
	}
	return s.run(stdin, h.Cluster.Tools.Kubectl, args...)
}

func (s *script) run(stdin, program string, args ...string) error {
	_, err := h.Run(stdin, program, append([]string{"--namespace=" + s.Getenv("NS")}, args...)...)
	return err
}

func (s *script) has(args []string) error {
	template, want := "", ""
	if len(args) > 1 {
		template, want = args[1], args[2]
	}
	got, err := s.read(args[0], template)
	if err != nil {
		return err
	}
	return equal(got, want)
}

// read returns an error only if the object does not exist.
func (s *script) read(name, template string) (string, error) {
	resource, name, _ := strings.Cut(name, "/")
	kind, err := h.Client.RESTMapper().KindFor(schema.ParseGroupResource(resource).WithVersion(""))
	object := &unstructured.Unstructured{}
	if err == nil {
		object.SetGroupVersionKind(kind)
		err = h.Client.Get(s.T.Context(), client.ObjectKey{Namespace: s.Getenv("NS"), Name: name}, object)
	}
	if apierrors.IsNotFound(err) {
		return "", err
	}
	s.Must(err)
	var text strings.Builder
	path := jsonpath.New(name).AllowMissingKeys(true)
	s.Must(errors.Join(path.Parse(template), path.Execute(&text, object.Object)))
	return text.String(), nil
}
