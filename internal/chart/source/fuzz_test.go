package source

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"
	"oras.land/oras-go/v2/registry"

	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/fault"
)

// Where the pieces fall changes nothing, and an index that is read holds what one decode of it gives.
func FuzzYAMLIndex(f *testing.F) {
	f.Add(indexOf("a.tgz", "00")+"  - version: 2.0.0\n  db:\n  -\n    version: 1.10\n    urls:\n    - b\ngenerated: x\n", uint8(9))
	f.Add("entries:\n  a:\n  - &x {version: 1.0.0}\n  - <<: *x\n    digest: |\n      - d\n"+
		"  b: &y\n  - *x\n  c: *y\napiVersion: v1", uint8(1))
	f.Add("---\r\napiVersion: v1\r\nentries:\r\n  ? a\r\n  : - version: \"1\r\n  - 2\"\r\n    - version: 3\r\n...\r\n", uint8(20))
	f.Fuzz(func(t *testing.T, text string, piece uint8) {
		limits := defaultIndexLimits
		whole, wholeErr := readIndex("index", strings.NewReader(text), limits)
		limits.piece = 1 + int(piece)
		got, err := readIndex("index", strings.NewReader(text), limits)
		if wholeErr != nil {
			return // Pieces can hide a repeated key.
		}
		if err != nil || !reflect.DeepEqual(got.charts, whole.charts) {
			t.Fatalf("in pieces: %v, %v; whole: %v", got, err, whole.charts)
		}
		want, err := decodeWhole(text)
		if err == nil && len(text) < maxNameLength && !strings.Contains(text, "{") && !reflect.DeepEqual(got.charts, want) {
			t.Fatalf("got %v, want %v", got.charts, want)
		}
	})
}

// Helm reads a JSON index with encoding/json.
func FuzzJSONIndex(f *testing.F) {
	f.Add(`{"apiVersion":"v1","entries":{"a":[{"version":"1.0.0","urls":["u","v"],"digest":"d"},null],"b":null},"x":[{}]}`)
	f.Add(`{"APIVersion":"v1","Entries":{"a":[{"Version":"1.0.0"}],"a":[{"version":"2\/"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var whole struct {
			APIVersion string
			Entries    map[string][]listedVersion
		}
		repeats := strings.Count(strings.ToLower(text), `"entries"`) > 1
		if json.Unmarshal([]byte(text), &whole) != nil || whole.APIVersion == "" || repeats || len(text) > maxNameLength {
			return
		}
		want := &index{charts: map[string][]indexEntry{}, limit: defaultIndexLimits.kept}
		for name, versions := range whole.Entries {
			for _, version := range versions {
				_ = want.add(name, version)
			}
		}
		if got, err := readIndex("index", strings.NewReader(text), defaultIndexLimits); err != nil ||
			!reflect.DeepEqual(got.charts, want.charts) {
			t.Fatalf("got %v, %v; want %v", got, err, want.charts)
		}
	})
}

func FuzzGitURL(f *testing.F) {
	for _, address := range []string{
		"https://u:p@git.example:8443/a/b.git", "git@git.example:a/b", "ssh://me@[::1]:22/~x/b", "a.b:/c",
		"ssh://::/",
	} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		u, err := parseGitURL(address)
		if err != nil {
			return
		}
		if !slices.Contains([]string{"http", "https", schemeSSH}, u.Scheme) || strings.HasPrefix(u.Path, "-") ||
			strings.ContainsFunc(u.Path, unicode.IsControl) || RepositoryID(address) == "" {
			t.Fatalf("accepted as %#v", u)
		}
		// go-git takes other short forms, such as one with a port.
		theirs, err := transport.NewEndpoint(strings.TrimSpace(address))
		if err != nil || theirs.Protocol == "file" || strings.ContainsAny(address, "[]") || strings.Count(address, "@") > 1 {
			return
		}
		if theirs.Protocol != u.Scheme || theirs.Host != u.Hostname() {
			t.Fatalf("read as %s on %s, and by go-git as %s on %s", u.Scheme, u.Hostname(), theirs.Protocol, theirs.Host)
		}
	})
}

func packOf(t testing.TB, refDeltas bool, blobs ...[]byte) ([]byte, gitObjects) {
	store, want := memory.NewStorage(), gitObjects{}
	var hashes []plumbing.Hash
	for _, blob := range blobs {
		object := &plumbing.MemoryObject{}
		object.SetType(plumbing.BlobObject)
		must(object.Write(blob))
		if hash := must(store.SetEncodedObject(object)); want[hash].kind == plumbing.InvalidObject {
			hashes, want[hash] = append(hashes, hash), gitObject{plumbing.BlobObject, blob}
		}
	}
	var pack bytes.Buffer
	if _, err := packfile.NewEncoder(&pack, store, refDeltas).Encode(hashes, 10); err != nil {
		t.Fatal(err)
	}
	return pack.Bytes(), want
}

// What go-git packs is read back whole. Damaged, it gives only objects that have their names, within the limit.
func FuzzPack(f *testing.F) {
	text := []byte(strings.Repeat("a line that a delta can copy\n", 9))
	f.Add(text, []byte("more"), true, uint16(40), byte(1))
	f.Add(text, []byte{}, false, uint16(12), byte(0x70))
	const limit = 1 << 20
	remote := &gitRemote{Fetcher: NewFetcher(Options{MaxGitBytes: limit}), client: &client{}}
	f.Fuzz(func(t *testing.T, base, added []byte, refDeltas bool, at uint16, flip byte) {
		if len(base)+len(added) > limit/16 {
			return
		}
		pack, want := packOf(t, refDeltas, base, slices.Concat(base, added), slices.Concat(added, base, base))
		got, err := remote.readPack(bytes.NewReader(pack))
		same := func(a, b gitObject) bool { return a.kind == b.kind && bytes.Equal(a.data, b.data) }
		if err != nil || !maps.EqualFunc(got, want, same) {
			t.Fatalf("got %d objects of %d: %v", len(got), len(want), err)
		}
		pack[int(at)%len(pack)] ^= flip
		got, _ = remote.readPack(io.MultiReader(bytes.NewReader(pack), bytes.NewReader(added)))
		total := 0
		for hash, object := range got {
			if total += len(object.data); plumbing.ComputeHash(object.kind, object.data) != hash || total > limit {
				t.Fatalf("%s is misnamed, or %d bytes pass the limit", hash, total)
			}
		}
	})
}

func FuzzReference(f *testing.F) {
	f.Add("oci", "registry.example:5000/a/b:1.0.0+x", "", "")
	f.Add("oci", "registry.example/a@"+sum(nil), "", "1.0.0")
	f.Add("oci", "registry.example/a/", "b", "^1")
	f.Add("https", "charts.example/a", "web", ">=1 <2")
	f.Fuzz(func(t *testing.T, scheme, rest, name, version string) {
		if strings.Contains(scheme+rest+name+version, hidden) || strings.ContainsAny(scheme, ":/") {
			return
		}
		ref := Ref{URL: scheme + "://u:" + hidden + "@" + rest + "?sig=" + hidden, Version: version}
		if name != "" {
			ref = Ref{Repo: ref.URL, Name: name, Version: version}
		}
		parsed, err := ref.parse()
		if shown := fmt.Sprint(ref, err); strings.Contains(shown, hidden) || err != nil && !fault.IsPermanent(err) {
			t.Fatalf("shown as %s", shown)
		}
		if err != nil || parsed.artifact == nil {
			return
		}
		theirs, err := registry.ParseReference(strings.TrimPrefix(parsed.artifact.String(), "oci://"))
		if err != nil || artifact(theirs) != *parsed.artifact || theirs.Registry != parsed.url.Host {
			t.Fatalf("%#v is read again as %#v, %v", parsed.artifact, theirs, err)
		}
	})
}

// Helm takes the spelling that was asked for, or else the first that fits when they are sorted from the highest down.
func FuzzVersionRange(f *testing.F) {
	for asked := range selections {
		f.Add(asked, strings.Join(published, " "))
	}
	f.Fuzz(func(t *testing.T, asked, listed string) {
		asked = strings.TrimSpace(asked)
		constraint, wantErr := semver.NewConstraint(cmp.Or(asked, "*"))
		s, err := parseSelector(asked)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, want %v", err, wantErr)
		} else if err != nil {
			return
		}
		var want *semver.Version
		versions := strings.Fields(listed)
		for _, text := range versions {
			version, err := semver.NewVersion(text)
			if err == nil && constraint.Check(version) && !IsOtherBuild(text, asked) && (want == nil || version.GreaterThan(want)) {
				want = version
			}
		}
		switch chosen := s.choose(versions); {
		case slices.Contains(versions, asked):
			if chosen != slices.Index(versions, asked) {
				t.Fatalf("chose number %d, and not the same spelling", chosen)
			}
		case (chosen < 0) != (want == nil), chosen >= 0 && !semver.MustParse(versions[chosen]).Equal(want):
			t.Fatalf("chose number %d, want %v", chosen, want)
		case chosen < 0 && fault.ReasonOf(s.notFound("web", versions)) != ReasonChartNotFound:
			t.Fatal("no version, and another reason")
		}
	})
}

// A line is a glob, less the blanks at its end.
func FuzzIgnoreRules(f *testing.F) {
	f.Add("\ufeff# note\r\n*.md \t\r\n\r\ndocs/*\n[a-c]?\\*", "README.md", false)
	f.Add("docs/*\n[", "docs", true)
	escapedBlank := regexp.MustCompile(`\\[ \t]`)
	f.Fuzz(func(t *testing.T, text, name string, isFolder bool) {
		rules, err := ParseIgnoreRules([]byte(text), 0)
		if text = string(bom.Decode([]byte(text))); err != nil || !isPlainName(name) || escapedBlank.MatchString(text) {
			return
		}
		want := false
		for line := range strings.SplitSeq(text, "\n") {
			if line = strings.TrimRight(strings.TrimRight(line, "\r"), " \t"); strings.HasPrefix(line, "#") {
				continue
			}
			matched, err := path.Match(line, name)
			if err != nil {
				t.Fatalf("the invalid pattern %q was accepted", line)
			}
			want = want || matched || isFolder && line == name+"/*"
		}
		if got := rules.Match(name, isFolder); got != want {
			t.Fatalf("got %t", got)
		}
	})
}

// A link leads where it would in a clone, or nowhere if it would leave that.
func FuzzLinks(f *testing.F) {
	f.Add("d", "../f", "a/b")
	f.Add("d/b/../..", ".//", "a/f")
	f.Add("a", "/d", "d/b")
	f.Fuzz(func(t *testing.T, first, second, name string) {
		if first == "" || second == "" || !fs.ValidPath(name) || strings.Contains(first+second+name, "\x00") ||
			len(first+second+name) > 40 || strings.Count(first+second+name, "a")+strings.Count(first+second+name, "b") > 4 {
			return
		}
		tree, inner, clone := &Tree{root: newFolder()}, newFolder(), must(os.OpenRoot(t.TempDir()))
		defer clone.Close()
		tree.root.children = map[string]*node{"a": {kind: linkNode, data: []byte(first)}, "d": inner, "f": {data: []byte("top")}}
		inner.children = map[string]*node{"b": {kind: linkNode, data: []byte(second)}, "f": {data: []byte("inner")}}
		must(0, errors.Join(clone.Mkdir("d", 0o700), clone.Symlink(first, "a"), clone.Symlink(second, "d/b"),
			clone.WriteFile("f", []byte("top"), 0o600), clone.WriteFile("d/f", []byte("inner"), 0o600)))
		want, wantErr := clone.ReadFile(name)
		if wantErr == nil {
			want, wantErr = os.ReadFile(clone.Name() + "/" + name) // The kernel is stricter about a slash after a file.
		}
		if got, err := tree.ReadFile(name); (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}
