package expression

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/expr-lang/expr"

	"sluice/internal/setting"
	"sluice/internal/value"
)

// grammar makes expressions with no null, overflow or division by zero. A
// capital letter after @ is an Integer, Number, Boolean, String or List; the
// first three rules for each end the recursion.
var grammar = map[string][]string{
	"@I": {
		"value.i", "3", "-2", "(@I + @I)", "(@I - @I)", "@I * @I", "(@I % 7)", "abs(@I)", "len(@S)", "len(@L)", "sum(@L)", "count(@L, # > @I)",
		"(@B ? @I : @I)", "(if @B { @I } else { @I })", "indexOf(@S, @S)", "bitand(@I, @I)", "bitxor(@I, @I)", "bitor(@I, @I)", "bitnot(@I)",
		"bitshr(@I, 1)", "bitshl(@I, 2)", "max(@I, @I)", "min(@I, @I)", "int(@N)", "reduce(@L, #acc + # * #index, @I)", "value.list[-1]", "{a: @I}.a",
		"(findIndex(@L, # > @I) ?? -1)", "(findLast(@L, # < @I) ?? 0)", "(first(@L) ?? 0)",
	},
	"@N": {"value.f", "0.25", "@I", "(@N + @N)", "(@N - @N)", "(@N * @N)", "(@N / 4)", "(@I) ** 2", "floor(@N)", "ceil(@N)", "round(@N)", "mean(@N, @N)", "median(@N, @N, @N)", "float(@I)"},
	"@B": {
		"value.b", "true", "false", "(@N < @N)", "(@N >= @N)", "(value.f > @N)", "(value.i <= @I)", "(@I <= @I < @I)", "(@N == @N)", "(@S != @S)", "(@S < @S)",
		"(@B and @B)", "(@B || @B && @B)", "(not @B)", "(@I in @L)", "(@I not in @L)", "(@S contains @S)", "(@S startsWith @S)", "(@S endsWith @S)",
		`(@S matches "^[a-z]+$")`, "all(@L, # > @I)", "any(@L, # == @I)", "none(@L, # < @I)", "one(@L, # > @I)", "hasPrefix(@S, @S)",
	},
	"@S": {
		"value.s", `"ab"`, `" Ab,c "`, "(@S + @S)", "upper(@S)", "(@S | lower())", "trim(@S)", `trim(@S, "a")`, `replace(@S, "b", @S)`, "repeat(@S, 2)",
		"string(@I)", `join(split(@S, ","), @S)`, "(@S)[1:3]", "(@S)[-2:]", "trimPrefix(@S, @S)", "fromBase64(toBase64(@S))", "type(@B)",
	},
	"@L": {
		"value.list", "(1..4)", "[5, 1, 5]", "[@I, @I]", "map(@L, # * 2 + #index)", "filter(@L, # > @I)", "reverse(@L)", "sort(@L)", `sortBy(@L, -#, "desc")`,
		"uniq(@L)", "concat(@L, @L)", "flatten([@L, [@L]])", "take(@L, 2)", "(@L)[1:]", "(@L)[:-1]",
	},
}

var symbol = regexp.MustCompile(`@[A-Z]`)

func expand(r *rand.Rand, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		rules := grammar[name]
		if depth <= 0 {
			rules = rules[:3]
		}
		return expand(r, rules[r.IntN(len(rules))], depth-1)
	})
}

func TestAgreesWithStockExpr(t *testing.T) {
	t.Parallel()
	s := scopeOf(t, `{"i":7,"f":2.5,"b":true,"s":"a,b","list":[3,-1,4]}`)
	env := map[string]any{"value": map[string]any{"i": 7, "f": 2.5, "b": true, "s": "a,b", "list": []any{3, -1, 4}}}
	r := rand.New(rand.NewPCG(1, 2))
	for range 600 {
		text := expand(r, "[@I, @N, @B, @S, concat([0], @L)]", 3)
		stock, err := expr.Eval(text, env)
		if err != nil {
			t.Fatalf("stock expr: %v", err)
		}
		want, err := value.FromAny(stock)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := run(text, s); err != nil || !value.Equal(got, want) {
			t.Fatalf("%s\n got %v, %v\nwant %v", text, got, err, want)
		}
	}
}

// FuzzEval checks that no expression panics, that a result is of the kind that
// was foretold, and that both ways of writing it give the same valid JSON.
func FuzzEval(f *testing.F) {
	for _, function := range library() {
		f.Add(function.signature)
		f.Add(regexp.MustCompile(" → .*").ReplaceAllString(function.example, ""))
	}
	f.Add(`{a: value.o, b: {c: value.list[1:]}, d: 1 < value.n < 4}`)
	f.Fuzz(func(t *testing.T, text string) {
		p := CompileText(text, setting.Pos{}, everything, checker())
		if p == nil {
			return
		}
		checkProgram(t, p, scopeOf(t, document))
	})
}

func checkProgram(t *testing.T, p *Program, s *Scope) {
	t.Helper()
	v, err := p.Eval(s)
	if err != nil {
		return
	}
	data, _, err := p.AppendDatum(nil, s)
	if err != nil || string(data) != string(v.Datum().Data) || !json.Valid(v.AppendJSON(nil)) {
		t.Fatalf("%s gave %v, and then %s, %v", p.Source(), v, data, err)
	}
	if kind, known := p.Kind(); known && !v.IsNull() && kind.String() != v.Kind().String() {
		t.Fatalf("%s gave %s and not %s", p.Source(), v.Kind(), kind)
	}
}

func TestFunctionsSurviveAnyArguments(t *testing.T) {
	t.Parallel()
	odd := []value.Value{
		value.Null(), value.Bool(true), value.Int(0), value.Int(-1), value.Int(2), value.Int(-1 << 63), value.Uint(1<<64 - 1), value.Float(0.5), value.Float(1e300),
		value.String(""), value.String("int8"), value.String("(a)|b"), value.String("\xff"), value.Bytes([]byte{1, 2}), value.UnixNano(0), value.Duration(0),
		value.List(nil), scopeOf(t, `[[1,"a"],[null,{}]]`).Value, scopeOf(t, `[2,1]`).Value, scopeOf(t, `{"a":1}`).Value,
	}
	r := rand.New(rand.NewPCG(3, 4))
	for _, section := range sections() {
		for _, entry := range section.functions {
			f := entry.callable()
			args := [...]string{"", "a", "a, b", "a, b, c", "a, b, c, a"}[min(f.most, 4)]
			text := f.name + "(" + args + ")"
			if f.name[0] == '.' {
				text = "a" + f.name + "(" + args[min(3, len(args)):] + ")"
			} else if section.title == "Formats" {
				text = f.name + `(a, "csv")`
			}
			k := checker()
			p := CompileText(text, setting.Pos{}, Options{Own: []string{"a", "b", "c"}}, k)
			if p == nil {
				t.Fatal(k.Err())
			}
			s := &Scope{}
			for range 800 {
				s.Own = append(s.Own[:0], odd[r.IntN(len(odd))], odd[r.IntN(len(odd))], odd[r.IntN(len(odd))])
				checkProgram(t, p, s)
			}
		}
	}
}
