package bundle

import (
	"fmt"
	"slices"
)

// Problem is something wrong with a bundle. It is an error or a warning according to where it is returned.
type Problem struct {
	// File is a path from the repository's root.
	File string
	// Line counts from 1. It is 0 if the problem is with the whole file or folder.
	Line    int
	Message string
}

func (p Problem) Error() string {
	if p.Line == 0 {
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
