package records

import (
	"reflect"
	"strings"
	"testing"
)

// Whatever is read from a record's labels is written so that it reads the same again.
func FuzzStampAndSummary(f *testing.F) {
	f.Add("stamp=1,revision=3,attempt=x,owner-kind=Release,source=a,failed-values=b,moves=-1,began=1700000000000")
	f.Add("reuses-values=true,requested=true,commit=abc,archive=MFRGG,failure=Timeout,lists-0=PMRHEIR2EJQSE7I")
	f.Fuzz(func(t *testing.T, pairs string) {
		labels := map[string]string{}
		for pair := range strings.SplitSeq(pairs, ",") {
			key, value, _ := strings.Cut(pair, "=")
			labels[labelPrefix+key] = ifFits(value)
		}
		if stamp, err := parseStamp(labels); err == nil && stamp != nil {
			if again, err := parseStamp(stamp.labels()); err != nil || *again != *stamp {
				t.Fatalf("%+v reads back as %+v, %v", stamp, again, err)
			}
		}
		if summary := parseSummary(labels); summary != nil {
			if again := parseSummary(summary.summary()); !reflect.DeepEqual(again.summary(), summary.summary()) {
				t.Fatalf("%+v reads back as %+v", summary, again)
			}
		}
	})
}
