package main

import (
	"bufio"
	"bytes"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/tools"
)

const asMainVariable = "PAWL_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMainVariable) != "" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asMainVariable+"=1")
	return cmd
}

// serversIn returns the command lines of the running processes that name a file of the cluster in dir.
func serversIn(t *testing.T, dir string) []string {
	var commandLines []string
	if runtime.GOOS == "linux" { // A small system may have no ps.
		files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range files {
			content, _ := os.ReadFile(file)
			commandLines = append(commandLines, string(content))
		}
	} else {
		output, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
		if err != nil {
			t.Fatal(err)
		}
		commandLines = strings.Split(string(output), "\n")
	}
	folder := filepath.Join(dir, "control-plane")
	return slices.DeleteFunc(commandLines, func(line string) bool { return !strings.Contains(line, folder) })
}

func TestCommandRunsAgainstTheClusterAndNotTheUsersOwn(t *testing.T) {
	set, err := tools.Ensure(t.Context(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	toolCache := filepath.Join(set.Kubectl, "..", "..", "..")
	home, temp := t.TempDir(), t.TempDir()
	// Whatever reads this kubeconfig fails.
	kubeconfig, content := filepath.Join(home, ".kube", "config"), []byte("not: [a kubeconfig")
	if err := os.Mkdir(filepath.Dir(kubeconfig), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(kubeconfig, content, 0o600); err != nil {
		t.Fatal(err)
	}

	cmd := command(t, "--", "sh", "-ec", `
		kubectl config set-context --current --namespace=kube-system >/dev/null
		kubectl get nodes -o name
		for helm in helm helm3; do $helm list -q; $helm version --short | cut -c1-2; done
		exit 7`)
	cmd.Env = append(cmd.Env, "HOME="+home, "TMPDIR="+temp, "KUBECONFIG="+kubeconfig,
		"HELM_KUBECONTEXT=production", tools.CacheVariable+"="+toolCache)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, _ := cmd.Output()
	if code := cmd.ProcessState.ExitCode(); code != 7 || string(output) != "node/devcluster\nv4\nv3\n" {
		t.Errorf("exit code %d, output:\n%s%s", code, output, &stderr)
	}
	if after, _ := os.ReadFile(kubeconfig); !bytes.Equal(after, content) {
		t.Errorf("the user's kubeconfig became %q", after)
	}
	if names, _ := fs.Glob(os.DirFS(home), ".kube/*"); len(names) != 1 {
		t.Errorf("the user's home now holds %v", names)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("the temporary folder still holds %v", left)
	}
}

func TestServersEndWithTheirParent(t *testing.T) {
	// Sharing the folder shows that a killed cluster does not keep it.
	dir := t.TempDir()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		cmd := command(t, "--dir", dir)
		cmd.Stderr = os.Stderr
		stdout, err := cmd.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		process, err := child.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		kubeconfig := filepath.Join(dir, "kubeconfig")
		if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "export KUBECONFIG='"+kubeconfig+"'\n" {
			t.Fatalf("first line = %q", line)
		}
		if servers := serversIn(t, dir); len(servers) != 3 {
			t.Fatalf("want 3 servers, got %q", servers)
		}

		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		exitErr := process.Wait()
		if _, statErr := os.Stat(kubeconfig); signal == syscall.SIGTERM && (exitErr != nil || statErr == nil) {
			t.Errorf("a clean stop exited with %v; looking for its kubeconfig gave %v", exitErr, statErr)
		}
		err = wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true,
			func(context.Context) (bool, error) { return len(serversIn(t, dir)) == 0, nil })
		if err != nil {
			t.Fatalf("%s left %q", signal, serversIn(t, dir))
		}
	}
}

func TestBadArgumentsAreExplained(t *testing.T) {
	for args, want := range map[string]string{
		"kubectl get pods": "put -- before a command",
		"tool kubeadm":     `there is no tool "kubeadm"; choose one of`,
		"--folder x":       "unknown flag: --folder",
	} {
		output, err := command(t, strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: %v: %s", args, err, output)
		}
	}
}
