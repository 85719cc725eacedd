// Package expression evaluates conditions that users write in CEL, in the dialect that Flux accepts.
// They run inside the controller, so their cost is limited (cost.go), and their errors quote nothing of the data.
package expression

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	"k8s.io/utils/lru"
)

// With maxLength, in characters, maxCompiled bounds the memory that programs take.
const (
	maxLength   = 4096
	maxCompiled = 512
)

// environment is built on first use, since most processes evaluate nothing.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.ParserExpressionSizeLimit(maxLength), cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(), ext.Strings(), ext.Sets(), ext.Encoders())
})

// compiled spares each pass the work, and lets releases that have the same text share one program.
var compiled = lru.New(maxCompiled)

// Condition is an expression that is true or false. It is safe for concurrent use.
type Condition struct {
	ast     *cel.Ast
	program cel.Program
}

// Compile reads a condition over the named variables, and refuses one that uses another name or cannot be a boolean.
// If none is named, any may be used, and only the syntax is checked. The error gives the line and the column.
func Compile(text string, variables ...string) (*Condition, error) {
	key := [2]string{text, strings.Join(variables, " ")}
	if known, found := compiled.Get(key); found {
		return known.(*Condition), nil
	}
	condition, err := compile(text, variables)
	if err == nil {
		compiled.Add(key, condition)
	}
	return condition, err
}

func compile(text string, variables []string) (*Condition, error) {
	env, err := environment()
	for i := 0; err == nil && i < len(variables); i++ {
		env, err = env.Extend(cel.Variable(variables[i], cel.MapType(cel.StringType, cel.DynType)))
	}
	if err != nil {
		return nil, err
	}
	ast, issues := env.Parse(text)
	if issues.Err() == nil && len(variables) > 0 {
		ast, issues = env.Check(ast)
	}
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, errors.New(at(first.Location) + first.Message)
	}
	if result := ast.OutputType(); !result.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("it gives a %s, and must give true or false", result)
	}
	program, err := limitedProgram(env, ast)
	if err != nil {
		return nil, err
	}
	return &Condition{ast, program}, nil
}

// Eval takes each variable as decoded JSON.
func (c *Condition) Eval(variables map[string]any) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	result, _, err := c.program.ContextEval(ctx, variables)
	if err != nil && ctx.Err() != nil {
		return false, errTooCostly
	} else if err != nil {
		return false, c.withoutData(err)
	}
	truth, isBool := result.(types.Bool)
	if !isBool {
		return false, fmt.Errorf("it gives a %s, and must give true or false", result.Type().TypeName())
	}
	return bool(truth), nil
}

// withoutData rewords an error, since CEL's own can quote the value that it stumbled on, which may be a secret.
func (c *Condition) withoutData(err error) error {
	if _, stopped := errors.AsType[interpreter.EvalCancelledError](err); stopped {
		return errTooCostly
	}
	var where string
	if located, ok := errors.AsType[*types.Err](err); ok {
		where = at(c.ast.NativeRep().SourceInfo().GetStartLocation(located.NodeID()))
	}
	switch cause, name, _ := strings.Cut(err.Error(), ": "); cause {
	case "no such key", "no such attribute(s)":
		if name, _, _ = strings.Cut(name, ", "); !strings.Contains(c.ast.Source().Content(), name) {
			name = "the key"
		}
		return fmt.Errorf("%s%s is not set", where, name)
	case "no such overload":
		return fmt.Errorf("%sno such function takes values of these types", where)
	case "index out of bounds", "division by zero", "modulus by zero":
		return errors.New(where + cause)
	}
	return fmt.Errorf("%sa value does not have the type or the form that is needed", where)
}

func at(location common.Location) string {
	if location.Line() < 1 {
		return ""
	}
	return fmt.Sprintf("line %d, column %d: ", location.Line(), location.Column()+1)
}
