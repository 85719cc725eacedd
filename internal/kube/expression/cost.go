package expression

import (
	"errors"
	"slices"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// CEL's own accounting needs types, which an object of any kind does not have, and it charges for a call only once that
// has returned. So calls are charged here by the size of their arguments, and what could get out of hand in one step is refused.
const (
	// maxCost is what Kubernetes allows one expression. A unit is a step, an item, or bytesPerUnit of text.
	maxCost      = 1_000_000
	bytesPerUnit = 10
	// maxCopies bounds how many times over the literals of an expression can hold one value, which costs nothing until it is read.
	maxCopies = 256
	// maxTime ends one very long loop, whose accounting takes CEL longer with each turn. It is checked every turnsPerCheck.
	maxTime       = 5 * time.Second
	turnsPerCheck = 100
)

// quadratic lists the functions whose work or result can be the product of their arguments' sizes.
var quadratic = []string{
	"replace", "join", "matches", "indexOf", "lastIndexOf", "sets.contains", "sets.intersects", "sets.equivalent",
}

var errTooCostly = errors.New("it takes too much work; look at fewer items, or nest fewer loops")

func limitedProgram(env *cel.Env, tree *cel.Ast) (cel.Program, error) {
	if copiesIn(tree) > maxCopies {
		return nil, errors.New("its lists and maps have too many computed items; compare those one by one")
	}
	guard := func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := step.(interpreter.InterpretableCall)
		if isCall && (slices.Contains(quadratic, call.Function()) || call.Function() == "format") {
			return guarded(env, call)
		}
		return step, nil
	}
	return env.Program(tree, cel.CostLimit(maxCost), cel.CostTracking(bySize{}), cel.CustomDecoratorV2(guard),
		cel.InterruptCheckFrequency(turnsPerCheck))
}

// copiesIn multiplies the numbers of computed items in an expression's literals, since each may be nested in the next.
func copiesIn(tree *cel.Ast) int {
	copies := 1
	ast.PostOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(literal ast.Expr) {
		items := slices.Clone(literal.AsList().Elements())
		for _, entry := range literal.AsMap().Entries() {
			items = append(items, entry.AsMapEntry().Value())
		}
		computed := slices.DeleteFunc(items, func(item ast.Expr) bool { return item.Kind() == ast.LiteralKind })
		copies = min(copies*max(len(computed), 1), maxCopies+1)
	}))
	return copies
}

// guarded returns a call that is not made if it alone would pass the limit.
func guarded(env *cel.Env, call interpreter.InterpretableCall) (interpreter.InterpretableV2, error) {
	bindings, err := env.Functions()[call.Function()].Bindings()
	for _, binding := range bindings {
		if binding.Operator != call.Function() {
			continue
		}
		return interpreter.NewCall(call.ID(), call.Function(), "", call.Args(), func(args ...ref.Val) ref.Val {
			switch {
			case costOf(call.Function(), args) > maxCost:
				panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded}) // That is how CEL ends an evaluation.
			case len(args) == 0 || !args[0].Type().HasTrait(binding.OperandTrait):
			case binding.Function != nil:
				return binding.Function(args...)
			case binding.Binary != nil && len(args) == 2:
				return binding.Binary(args[0], args[1])
			}
			return types.NoSuchOverloadErr()
		}), err
	}
	return call, err
}

type bySize struct{}

// CallCost implements interpreter.ActualCostEstimator.
func (bySize) CallCost(function, _ string, args []ref.Val, _ ref.Val) *uint64 {
	return new(costOf(function, args))
}

func costOf(function string, args []ref.Val) uint64 {
	if len(args) == 0 || function == "size" {
		return 1
	}
	first, rest := uint64(1), uint64(0)
	// A loop collects its results by adding to a list, which copies nothing.
	if _, isList := args[0].(traits.Lister); !isList || function != operators.Add {
		first = sizeOf(args[0])
	}
	for _, arg := range args[1:] {
		rest += sizeOf(arg)
	}
	if slices.Contains(quadratic, function) {
		return first * max(rest, 1)
	}
	return first + rest
}

// sizeOf counts all that a value holds, and stops once that passes maxCost.
func sizeOf(value ref.Val) uint64 {
	size := uint64(1)
	switch value := value.(type) {
	case types.String:
		size += uint64(len(value)) / bytesPerUnit
	case types.Bytes:
		size += uint64(len(value)) / bytesPerUnit
	case *types.Optional:
		if value.HasValue() {
			size += sizeOf(value.GetValue())
		}
	case traits.Iterable:
		entries, isMap := value.(traits.Mapper)
		for items := value.Iterator(); size <= maxCost && items.HasNext() == types.True; {
			item := items.Next()
			if size += sizeOf(item); isMap {
				size += sizeOf(entries.Get(item))
			}
		}
	}
	return size
}
