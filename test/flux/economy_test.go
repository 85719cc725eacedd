package flux

import (
	"fmt"
	"testing"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestUpgradeTriesAChangedObjectOnlyAsTheApplyThatItWillBe(t *testing.T) {
	w := parallel(t)
	proxy, throughProxy := w.Proxy()
	w.startController(throughProxy)
	w.push("1.0.0", h.ConfigMap("settings"))
	r := w.declare("app", "").ready(1)
	before := len(proxy.Requests())
	r.edit("values: {value: two}").ready(2)
	tried := map[string]bool{}
	for _, request := range proxy.Requests()[before:] {
		if request.DryRun {
			tried[request.Verb+" "+request.Name] = true
		}
	}
	h.Want(w.Env, "the dry runs", fmt.Sprint(tried), "map[apply settings:true]")
}
