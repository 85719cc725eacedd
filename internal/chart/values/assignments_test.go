package values

import (
	"reflect"
	"strings"
	"testing"
)

func TestEachLineIsAnAssignmentHoweverTheTextWasSaved(t *testing.T) {
	for _, text := range []string{"a=1000000,b=x", "a=1000000\n\nb=x\n", "\ufeffa=1000000 \r\nb=x\r\n", "a=1000000\rb=x"} {
		got := Values{}
		if err := AssignLines(got, []byte(text)); err != nil || !reflect.DeepEqual(got, Values{"a": int64(1000000), "b": "x"}) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	err := AssignLines(Values{}, []byte("a=1\nhunter2"))
	if err == nil || !strings.HasPrefix(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
