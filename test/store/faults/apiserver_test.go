package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"pawl.dev/pawl/internal/devcluster"
)

func TestAPIServerNeverSeesAFalseConflict(t *testing.T) { onEachEngine(t, cycleObjects) }

func cycleObjects(t *testing.T, e engine) {
	const writers, cyclesEach, helmRounds = 8, 125, 20
	database := e.shared(t)
	nodes := startNodes(t, 2, database)
	cluster, err := devcluster.Start(t.Context(), devcluster.Options{Datastore: nodes[0].URL + "," + nodes[1].URL})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	client, err := kubernetes.NewForConfig(cluster.Config)
	must(t, err)
	configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	stalls := stallInserts(t, database)

	var users sync.WaitGroup
	repeat := func(count int, round func() error) {
		users.Go(func() {
			for i := range count {
				if err := round(); err != nil {
					t.Errorf("round %d: %v", i+1, err)
					return
				}
			}
		})
	}
	for writer := range writers {
		name := fmt.Sprint("cycled-", writer)
		repeat(cyclesEach, func() error {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
			if _, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{}); err != nil {
				return err
			}
			return configMaps.Delete(t.Context(), name, metav1.DeleteOptions{})
		})
	}
	home := t.TempDir()
	repeat(helmRounds, func() error {
		for _, args := range [][]string{{"install", "sample", filepath.Join("testdata", "chart")}, {"uninstall", "sample"}} {
			helm := exec.CommandContext(t.Context(), cluster.Tools.Helm4, args...)
			helm.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "KUBECONFIG=" + cluster.Kubeconfig}
			if output, err := helm.CombinedOutput(); err != nil {
				return fmt.Errorf("helm %s: %w\n%s", args[0], err, output)
			}
		}
		return nil
	})
	users.Wait()

	left, err := configMaps.List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt"})
	must(t, err)
	for _, item := range left.Items {
		t.Errorf("the ConfigMap %s is still there", item.Name)
	}
	const writes = "pawl_store_commit_writes_sum"
	first, second, stalled := nodes[0].count(writes), nodes[1].count(writes), stalls()
	t.Logf("the processes took %d and %d writes, and %d inserts stalled", first, second, stalled)
	if min(first, second) < writers*cyclesEach/2 || stalled == 0 {
		t.Error("the run did not provoke the race")
	}
}
