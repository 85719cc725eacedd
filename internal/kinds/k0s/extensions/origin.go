package extensions

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"pawl.dev/pawl/api/k0s/v1beta1"
	"pawl.dev/pawl/internal/kinds/k0s"
)

// How long a file must stay the same before it is believed, since the first part of one is often valid YAML.
const (
	changeAfter = 3 * time.Second
	pruneAfter  = 10 * time.Second
	// believeUnendedAfter is for a file without a final line break, the usual sign of a write that was cut short.
	believeUnendedAfter = 5 * time.Minute
)

const maxFileBytes = 16 << 20

// permit is how far a configuration may be acted on.
type permit int

const (
	mayNotAct permit = iota
	mayCreate
	mayChange
	mayPrune
)

// origin is where the configuration comes from. Both kinds are polled, which also
// covers a file that is replaced or behind a link, and a kind that comes or goes.
type origin interface {
	fmt.Stringer
	read(ctx context.Context, now time.Time) (*config, permit, error)
	period() time.Duration
}

type file struct {
	path string
	// text and modified are the last that were seen, and have been since then.
	text     []byte
	modified time.Time
	since    time.Time
}

func (f *file) String() string { return f.path }

func (*file) period() time.Duration { return time.Second }

func (f *file) read(_ context.Context, now time.Time) (*config, permit, error) {
	info, err := os.Stat(f.path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
		err = fmt.Errorf("it is not a regular file of at most %d MiB; give --k0s-config the path of k0s.yaml", maxFileBytes>>20)
	}
	var text []byte
	if err == nil {
		text, err = os.ReadFile(f.path)
	}
	if err != nil {
		f.since = time.Time{}
		return nil, mayNotAct, err
	}
	if f.since.IsZero() || !bytes.Equal(text, f.text) || !info.ModTime().Equal(f.modified) {
		f.text, f.modified, f.since = text, info.ModTime(), now
	}
	parsed, err := parse(text, true)
	// In UTF-16 a zero byte may follow the line break.
	ended := bytes.HasSuffix(bytes.TrimRight(text, "\x00"), []byte("\n"))
	switch stable := now.Sub(f.since); {
	case err != nil || stable < changeAfter:
		return parsed, mayNotAct, err
	case !ended && stable < believeUnendedAfter:
		return parsed, mayCreate, nil
	case stable < pruneAfter:
		return parsed, mayChange, nil
	}
	return parsed, mayPrune, nil
}

var clusterConfigs = schema.GroupVersionResource{Group: "k0s.k0sproject.io", Version: "v1beta1", Resource: "clusterconfigs"}

// errNoObject is normal: k0s makes the object only with dynamic configuration.
var errNoObject = errors.New("it does not exist; without dynamic configuration, name the file in --k0s-config")

type object struct{ api dynamic.Interface }

func (object) String() string { return "ClusterConfig kube-system/k0s" }

func (object) period() time.Duration { return 3 * time.Second }

func (o object) read(ctx context.Context, _ time.Time) (*config, permit, error) {
	live, err := o.api.Resource(clusterConfigs).Namespace(v1beta1.Namespace).Get(ctx, "k0s", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		err = errNoObject
	}
	if err != nil {
		return nil, mayNotAct, err
	}
	text, err := json.Marshal(map[string]any{"spec": live.Object["spec"]})
	if err != nil {
		return nil, mayNotAct, err
	}
	parsed, err := parse(escapeForYAML(text), false)
	return parsed, mayPrune, err
}

// rawInJSONOnly matches the characters that JSON holds as they are, and YAML refuses or folds.
var rawInJSONOnly = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

func escapeForYAML(text []byte) []byte {
	return rawInJSONOnly.ReplaceAllFunc(text, func(raw []byte) []byte {
		character, _ := utf8.DecodeRune(raw)
		return fmt.Appendf(nil, `\u%04x`, character)
	})
}

// ReadRepositories returns those of the ClusterConfig object, for a command that runs no generator.
// There are none if it cannot be seen.
func ReadRepositories(ctx context.Context, connection *rest.Config) (k0s.RepositoryList, error) {
	api, err := dynamic.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	found, _, err := object{api}.read(ctx, time.Now())
	if errors.Is(err, errNoObject) || errors.Is(err, errNoHelm) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return found.repositories, nil
}
