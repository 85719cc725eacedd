package bundle

import (
	"fmt"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
)

// Problem is something wrong with a bundle. It is an error or a warning according to where it is returned.
type Problem struct {
	// File is a path from the repository's root. It is empty for a HelmOp.
	File string
	// Line counts from 1. It is 0 if the problem is with the whole file or folder.
	Line    int
	Message string
	// unsupported marks a warning of something that Fleet does and Pawl does not.
	unsupported bool
}

func (p Problem) Error() string {
	switch {
	case p.File == "":
		return p.Message
	case p.Line == 0:
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

func problemWith(file, format string, arguments ...any) Problem {
	return Problem{File: file, Message: fmt.Sprintf(format, arguments...)}
}

// problems holds each one once, in the order found.
type problems []Problem

func (p *problems) add(problem Problem) {
	if !slices.Contains(*p, problem) {
		*p = append(*p, problem)
	}
}

// place is a position in a YAML file or a HelmOp. Stepping to a key that is not there keeps the line of the last one that was.
type place struct {
	file string
	line int
	// path spells the keys that lead here, such as helm.valuesFrom[0].
	path string
	node *yamlv3.Node
}

func (p place) key(name string) place {
	next := place{file: p.file, line: p.line, path: strings.TrimPrefix(p.path+"."+name, ".")}
	key, value := lookUp(p.node, func(text string) bool { return text == name })
	if key == nil {
		key, value = lookUp(p.node, func(text string) bool { return strings.EqualFold(text, name) })
	}
	if key != nil {
		next.line, next.node = key.Line, unalias(value)
	}
	return next
}

func (p place) item(index int) place {
	next := place{file: p.file, line: p.line, path: fmt.Sprintf("%s[%d]", p.path, index)}
	if p.node != nil && p.node.Kind == yamlv3.SequenceNode && index < len(p.node.Content) {
		next.line, next.node = p.node.Content[index].Line, unalias(p.node.Content[index])
	}
	return next
}

func (p place) problem(format string, arguments ...any) Problem {
	return Problem{File: p.file, Line: p.line, Message: fmt.Sprintf(format, arguments...)}
}

// that starts the message with the key's path.
func (p place) that(format string, arguments ...any) Problem {
	return p.problem("%s %s", p.path, fmt.Sprintf(format, arguments...))
}

// unsupported is that, for a key that Fleet would act on.
func (p place) unsupported(format string, arguments ...any) Problem {
	problem := p.that(format, arguments...)
	problem.unsupported = true
	return problem
}

// lookUp finds the entry of a map that counts: the last one, where << stands for the entries that it merges.
func lookUp(node *yamlv3.Node, matches func(string) bool) (key, value *yamlv3.Node) {
	switch node = unalias(node); {
	case node == nil:
	case node.Kind == yamlv3.SequenceNode:
		for i := 0; i < len(node.Content) && key == nil; i++ {
			key, value = lookUp(node.Content[i], matches)
		}
	case node.Kind == yamlv3.MappingNode:
		for i := len(node.Content) - 2; i >= 0 && key == nil; i -= 2 {
			if node.Content[i].Tag == mergeTag {
				key, value = lookUp(node.Content[i+1], matches)
			} else if matches(node.Content[i].Value) {
				key, value = node.Content[i], node.Content[i+1]
			}
		}
	}
	return key, value
}

const (
	mergeTag = "!!merge"
	nullTag  = "!!null"
)

func unalias(node *yamlv3.Node) *yamlv3.Node {
	if node != nil && node.Kind == yamlv3.AliasNode {
		return node.Alias
	}
	return node
}
