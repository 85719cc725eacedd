package render

import (
	"compress/gzip"
	"testing"
)

func TestPackedBytesStayAsTheyAre(t *testing.T) {
	chart := []File{{"Chart.yaml", []byte(chartYAML)}, {"templates/a.yaml", []byte("kind: A\n")}}
	for level, want := range map[int]string{
		gzip.BestSpeed:          "sha256:f6f706dee3ce8f18d44b936f2603837f475539c3fcafb23e662d0698aa8ed1dd",
		gzip.DefaultCompression: "sha256:dd29c017896084ebd0db5bb6591bccf87471a38add584d3e9bdadbb2757ba969",
	} {
		if got := (Archive{Data: must(Pack(chart, level))}).withDigest().Digest; got != want {
			t.Errorf("level %d gives %s, want %s", level, got, want)
		}
	}
}
