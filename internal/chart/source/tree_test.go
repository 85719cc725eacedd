package source

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/fault"
)

func treeWith(t *testing.T, content fileSet) *Tree {
	t.Helper()
	g := sourcetest.NewGit(t)
	tree, err := NewFetcher(Options{}).Checkout(t.Context(), gitDefault(g.URL), Credentials{}, g.Commit(content))
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestTreeIsAFileSystem(t *testing.T) {
	t.Parallel()
	tree := treeWith(t, fileSet{"a": "1", "d/b": "2", "d/e/é c": "", "d/link": sourcetest.Link("../a")})
	if err := fstest.TestFS(tree, "a", "d/b", "d/e/é c", "d/link"); err != nil {
		t.Error(err)
	}
}

func TestTreeFollowsOnlyLinksThatStayInside(t *testing.T) {
	t.Parallel()
	link := sourcetest.Link
	tree := treeWith(t, fileSet{
		"top": "1", "app/own": "2", "app/near": link("./own"), "app/up": link("../top"), "app/root": link(".."),
		"out": link("../top"), "absolute": link("/top"), "sly": link("app/root/../top"), "loop": link("loop"),
		"dangling": link("gone"),
	})
	app, err := tree.Folder("app")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		in         *Tree
		name, want string
	}{
		{tree, "app/up", "1"}, {tree, "app/root/app/near", "2"}, {app, "near", "2"},
		{app, "up", "PathRefused the link up leaves the folder app"}, {
			tree, "out", "PathRefused the link out leaves the repository",
		},
		{tree, "absolute", "PathRefused"}, {tree, "sly", "PathRefused"}, {
			tree, "loop", "PathRefused the link loop leads in a circle",
		},
		{tree, "dangling", "does not exist"}, {tree, "top/x", "does not exist"}, {app, "../top", "invalid argument"},
	} {
		data, err := c.in.ReadFile(c.name)
		if err != nil {
			data = []byte(string(fault.ReasonOf(err)) + " " + err.Error())
		}
		if !strings.Contains(string(data), c.want) {
			t.Errorf("%s gives %q; want %q", c.name, data, c.want)
		}
	}
}

func TestTreeWithout(t *testing.T) {
	t.Parallel()
	content := fileSet{".ignore": "\ufeff# notes\r\n*.md  \r\ntmp/*\r\n", "a/.ignore": "b.yaml"}
	kept := []string{"Chart.yaml", "a/c.yaml", "a/fleet.yaml", "b.yaml", "overlays/prod/p.yaml", "z/tmp"}
	for _, name := range append(kept,
		".github/w.yaml", "README.md", "a/deep/x.md", "a/b.yaml", "a/deep/b.yaml", "a/tmp/x", "fleet.yaml",
		"a/values.yaml", "sub/Chart.yaml", "sub/x.yaml", "overlays/dev/p.yaml", "overlays/x.yaml", "overlays/prod/.hidden") {
		content[name] = ""
	}
	exclude := v1alpha1.GitExclude{
		Hidden: true, IgnoreFile: ".ignore", Paths: []string{"./fleet.yaml", "overlays/"}, Names: []string{"values.yaml"},
		FoldersWith: []string{"Chart.yaml"},
	}
	tree, err := treeWith(t, content).Without(exclude, ".", "overlays/prod")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, name)
		}
		return err
	})
	if err != nil || !slices.Equal(got, kept) {
		t.Errorf("kept %q, %v; want %q", got, err, kept)
	}
	_, err = treeWith(t, fileSet{"a/.ignore": "fine\n[\n"}).Without(exclude, ".")
	if err == nil || !strings.Contains(err.Error(), "a/.ignore: line 2") {
		t.Errorf("a bad pattern gives %v", err)
	}
}

func TestIgnoreFileHidesExactlyTheNamesThatItLists(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\\`, " ", `\ `, "#", `\#`, "*", `\*`, "[", `\[`, "?", `\?`)
	name := rapid.StringMatching(`[ab #*\[?!\\é]{1,4}`)
	rapid.Check(t, func(t *rapid.T) {
		listed := rapid.SliceOfN(name, 0, 5).Draw(t, "listed")
		text, newline := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t,
			"mark"), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
		for _, each := range listed {
			text += rapid.SampledFrom([]string{"", newline, "#*" + newline, " " + newline}).Draw(t, "before") +
				escape.Replace(each) + rapid.SampledFrom([]string{"", " ", "\t "}).Draw(t, "after") + newline
		}
		rules, err := ParseIgnoreRules([]byte(text), 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, asked := range append(rapid.SliceOfN(name, 1, 5).Draw(t, "others"), listed...) {
			if rules.Match(asked, false) != slices.Contains(listed, asked) {
				t.Fatalf("%q is wrong about %q", text, asked)
			}
		}
	})
}
