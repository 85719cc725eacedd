package records

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/uuid"

	"pawl.dev/pawl/internal/kube/manifest"
)

func TestLargestOperationFitsInAnAnnotation(t *testing.T) {
	var keys []manifest.Key
	operation, now := &Operation{Format: format, Verb: Upgrade, Step: Finish}, time.Unix(1_700_000_000, 0).UTC()
	for i := range 2000 {
		key, digest := manifest.NewKey(manifest.Job, "apps", fmt.Sprint(strings.Repeat("a", 50), i)), DigestOf(fmt.Sprint(i))
		started, ended := now.Add(time.Duration(i)*1_234_567_891), now.Add(time.Duration(i)*1_234_987_653)
		keys, operation.Runs = append(keys, key), append(operation.Runs, Run{
			Step: PreHooks, Index: i, Object: key, Content: digest, State: RunSucceeded,
			UID: uuid.NewUUID(), Started: started, Ended: ended,
		})
		key.Name = string(DigestOf(string(digest)))
		operation.Absent = append(operation.Absent, AbsentObject{Object: key, Since: now})
	}
	operation.Absent = Fitting(operation.Absent, MaxAbsentBytes)
	annotations := map[string]string{operationAnnotation: operation.annotation()}
	if err := apivalidation.ValidateAnnotationsSize(annotations); err != nil || !HoldsRuns(keys) || HoldsRuns(append(keys, keys...)) {
		t.Fatalf("got %v, and room for 2,000 runs: %v", err, HoldsRuns(keys))
	}
	if reread, err := parseOperation(annotations); err != nil || len(reread.Absent) == 0 || !reflect.DeepEqual(reread, operation) {
		t.Errorf("it reads differently: %v", err)
	}
}

func TestUnmarshalStopsADecompressionBomb(t *testing.T) {
	var text string
	if err := Unmarshal(Marshal(strings.Repeat("a", maxUnpackedBytes)), &text); err == nil {
		t.Errorf("got %d bytes", len(text))
	}
}

func TestAPackedTextCannotSwellIntoMillionsOfStructs(t *testing.T) {
	var operation Operation
	if err := Unmarshal(Marshal(map[string]any{"runs": make([]struct{}, 1_000_000)}), &operation); err == nil {
		t.Errorf("decoded %d runs", len(operation.Runs))
	}
}
