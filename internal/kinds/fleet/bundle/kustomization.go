package bundle

import (
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
)

const kustomizationName = "kustomization.yaml"

// baseNames are what Kustomize accepts in the folders that a Kustomization refers to.
var baseNames = []string{kustomizationName, "kustomization.yml", "Kustomization"}

// kustomizeDir returns the folder of the Kustomization that applies, or "" if none does.
func (b *Bundle) kustomizeDir(o options) string {
	if dir := relative(o.Kustomize.Dir); b.content.has(path.Join(dir, kustomizationName)) {
		return dir
	}
	return ""
}

// readKustomizations collects the files for each Kustomization that may have to run over a chart's output.
func (b *Bundle) readKustomizations(repository tree) error {
	blocks := b.blocks()
	if !b.content.has(chartName) && !slices.ContainsFunc(blocks, func(block block) bool { return block.namesChart() }) {
		return nil
	}
	b.kustomizations = map[string]map[string]string{}
	for _, block := range blocks {
		if dir := b.kustomizeDir(*block.options); dir != "" && b.kustomizations[dir] == nil {
			reader := kustomizationReader{b, repository, map[string]string{}, map[[2]string]bool{}}
			if err := reader.follow(dir, ".", false); err != nil {
				return err
			}
			b.kustomizations[dir] = reader.files
		}
	}
	return nil
}

// kustomizationReader takes every text in a Kustomization for a possible path. That may include a file too many,
// but needs no list of the fields that name one, which grows with Kustomize.
type kustomizationReader struct {
	*Bundle
	repository tree
	files      map[string]string
	scanned    map[[2]string]bool
}

// follow includes what a path under dir names. A file that configures a plugin can name more.
func (r kustomizationReader) follow(dir, name string, configures bool) error {
	name = path.Join(dir, name)
	if r.content.has(name) {
		return r.include(dir, name, configures)
	}
	for _, base := range baseNames {
		if file := path.Join(name, base); r.content.has(file) {
			if err := r.include(name, file, true); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r kustomizationReader) include(dir, name string, scan bool) error {
	if _, included := r.files[name]; !included {
		text, err := r.repository.read(path.Join(r.root, name))
		if err != nil {
			return problemWith(path.Join(r.Dir, name), "%v", err)
		} else if !utf8.Valid(text) {
			return problemWith(path.Join(r.Dir, name),
				"a Kustomization over a chart can read only UTF-8 text; save the file as that, or move it into the chart")
		}
		r.files[name] = string(text)
	}
	if !scan || r.scanned[[2]string{dir, name}] {
		return nil
	}
	r.scanned[[2]string{dir, name}] = true
	return r.scanText(dir, r.files[name])
}

// scanText stops at what it cannot parse, which Kustomize will report.
func (r kustomizationReader) scanText(dir, text string) error {
	documents := yamlv3.NewDecoder(strings.NewReader(text))
	for document := new(yamlv3.Node); documents.Decode(document) == nil; document = new(yamlv3.Node) {
		if err := r.scan(dir, document, false); err != nil {
			return err
		}
	}
	return nil
}

func (r kustomizationReader) scan(dir string, node *yamlv3.Node, configures bool) error {
	if node.Kind == yamlv3.ScalarNode && node.Value != "" {
		if configures && strings.Contains(strings.TrimSpace(node.Value), "\n") {
			return r.scanText(dir, node.Value)
		}
		// A generator's file may be given as KEY=PATH.
		if _, file, keyed := strings.Cut(node.Value, "="); keyed && r.content.has(path.Join(dir, file)) {
			return r.follow(dir, file, false)
		}
		return r.follow(dir, node.Value, configures)
	}
	for i, child := range node.Content {
		below := configures
		if node.Kind == yamlv3.MappingNode {
			if i%2 == 0 {
				continue
			}
			below = slices.Contains([]string{"generators", "transformers", "validators"}, node.Content[i-1].Value)
		}
		if err := r.scan(dir, child, below); err != nil {
			return err
		}
	}
	return nil
}
