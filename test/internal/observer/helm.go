package observer

import (
	"encoding/json"
	"fmt"
	"strings"
)

// CheckHelm has the helm CLI read a quiet release, and returns Violations unless
// it finds what the observer has. helm runs the CLI and returns its output.
// That takes a good part of a second, so callers sample.
func (s *Subject) CheckHelm(helm func(args ...string) (string, error)) error {
	var head record
	want := read(s, func(story *story) string {
		stored := story.stored()
		if len(stored) > 0 {
			head = stored[len(stored)-1].record
		}
		return summarize(stored)
	})
	ask := func(args ...string) (string, error) { return helm(append(args, "--namespace="+s.storage())...) }
	if err := compareWithHelm(ask, head, want); err != nil {
		return Violations{{OrdinaryHelm, err.Error()}}
	}
	return nil
}

func compareWithHelm(ask func(args ...string) (string, error), head record, want string) error {
	if want == "" {
		listed, err := ask("list", "--short")
		if err == nil && strings.TrimSpace(listed) != "" {
			return fmt.Errorf("helm still lists %s", listed)
		}
		return err
	}
	output, err := ask("history", head.Name, "--output=json")
	if err != nil {
		return err
	}
	var history []struct {
		Revision int
		Status   string
	}
	if err := json.Unmarshal([]byte(output), &history); err != nil {
		return fmt.Errorf("read the output of helm history: %w", err)
	}
	var got []string
	for _, entry := range history {
		got = append(got, fmt.Sprint(entry.Revision, " ", entry.Status))
	}
	if strings.Join(got, ", ") != want {
		return fmt.Errorf("helm has the history %q, and the records %q", got, want)
	}
	manifest, err := ask("get", "manifest", head.Name)
	if err == nil && strings.TrimSpace(manifest) != strings.TrimSpace(head.Manifest) {
		return fmt.Errorf("helm has another manifest for revision %d", head.Version)
	}
	return err
}
