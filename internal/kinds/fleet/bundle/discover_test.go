package bundle

import (
	"testing"
)

func TestDiscover(t *testing.T) {
	for _, test := range []struct {
		name, spec string
		files      files
		// want has "NAME DIR" for each bundle.
		want []string
	}{
		{"the root has the GitRepo's name", "", files{"a.yaml": object}, []string{"shop ."}},
		{"any depth, either spelling", "",
			files{"a/fleet.yaml": "", "a/x.yaml": object, "a/b/c/fleet.yml": "", "a/b/c/x.yaml": object, "README.md": ""},
			[]string{"shop-a a", "shop-a-b-c a/b/c"}},
		{"loose YAML makes the path a bundle", "",
			files{"a/fleet.yaml": "", "a/x.yaml": object, "b/c/x.yml": object}, []string{"shop .", "shop-a a"}},
		{"loose JSON does not", "", files{"a/fleet.yaml": "", "a/x.yaml": object, "x.json": "{}"}, []string{"shop-a a"}},
		{
			"charts and Kustomizations start none", "", files{"a/Chart.yaml": chartFile, "b/kustomization.yaml": ""},
			[]string{"shop ."},
		},
		{"globs match folders", "paths: [/apps/*, ./tools/, absent]",
			files{
				"apps/a/x.yaml": object, "apps/b/x.yaml": object, "apps/x.yaml": object, "tools/x.yaml": object,
				"other/x.yaml": object,
			},
			[]string{"shop-apps-a apps/a", "shop-apps-b apps/b", "shop-tools tools"}},
		{
			"overlapping paths find a bundle once", "paths: [a, a, .]", files{"a/fleet.yaml": "", "a/x.yaml": object},
			[]string{"shop-a a"},
		},
		{"name is taken as it is", "", files{"a/fleet.yaml": "name: web.v2", "a/x.yaml": object}, []string{"web.v2 a"}},
		{"fleet.yaml wins over fleet.yml", "", files{"fleet.yaml": "name: one", "fleet.yml": "name: two"}, []string{"one ."}},
		{"empty bundles are skipped", "", files{
			"bare/fleet.yaml": "", "hidden/fleet.yaml": "", "hidden/.x.yaml": object, ".dot/fleet.yaml": "",
			".dot/x.yaml":        object,
			"ignored/fleet.yaml": "", "ignored/.fleetignore": "# x\r\n*.md  \r\ndocs/*\r\n", "ignored/a/b.md": "",
			"ignored/a/docs/x.yaml": object,
			"remote/fleet.yaml":     "helm: {chart: 'https://example.com/web.tgz'}",
		}, []string{"shop-remote remote"}},
		{
			".fleetignore hides no bundle", "", files{".fleetignore": "a", "a/fleet.yaml": "", "a/x.yaml": object},
			[]string{"shop-a a"},
		},
		{"a list is not searched", "{paths: [other], bundles: [{base: a}, {base: /a, options: env/prod.yaml}]}",
			files{"a/x.yaml": object, "a/env/prod.yaml": "", "a/b/fleet.yaml": "", "other/x.yaml": object},
			[]string{"shop-a a", "shop-a-env-prod a"}},
		{"a linked folder keeps the link's name", "paths: [current]",
			files{"current": "-> releases/v2", "releases/v2/x.yaml": object}, []string{"shop-current current"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var got []string
			for _, bundle := range must(Discover(test.files.fs(), gitRepo(test.spec))) {
				if got = append(got, bundle.Name+" "+bundle.Dir); bundle.Err != nil {
					t.Error(bundle.Err)
				}
			}
			equal(t, got, test.want)
		})
	}
}

func TestDiscoverFailsAsAWhole(t *testing.T) {
	repository := files{
		"a/x.yaml": object, "out": "-> ../elsewhere", "absolute": "-> /elsewhere", "loop": "-> loop", "docs/README.md": "",
	}
	for spec, want := range map[string]string{
		"paths: [a, ../b]":           `spec.paths[1] "../b": it leads out of the repository`,
		"paths: [a/../../b]":         "it leads out of the repository",
		"paths: [out]":               "out: it leads out of the repository",
		"paths: [absolute/below]":    "absolute: it leads out of the repository",
		"paths: [loop]":              "form a loop",
		"paths: ['a[']":              "not a valid pattern",
		"paths: [docs, absent]":      "nothing to deploy",
		"bundles: [{base: ../down}]": `spec.bundles[0].base "../down": it leads out of the repository`,
	} {
		_, err := Discover(repository.fs(), gitRepo(spec))
		failsWith(t, err, want)
	}
}

func TestABadBundleStopsOnlyItself(t *testing.T) {
	const list = "bundles: [{base: good}, "
	for _, test := range []struct {
		name, spec string
		files      files
		want       string
	}{
		{"syntax", "", files{"bad/fleet.yaml": "name: other\nhelm:\n\tchart: x\n"}, "bad/fleet.yaml:3: the line is indented"},
		{
			"link out of the repository", "", files{"bad/fleet.yaml": "", "bad/x.yaml": "-> ../../x"},
			"bad/x.yaml: it leads out of the repository",
		},
		{
			"link out of the bundle", "", files{"bad/fleet.yaml": "", "bad/x.yaml": "-> ../good/x.yaml"},
			"bad/x.yaml: it is a symlink that leaves the bundle",
		},
		{"link to nothing", "", files{"bad/fleet.yaml": "", "bad/x.yaml": "-> y.yaml"}, "bad/x.yaml: it is a symlink to nothing"},
		{
			"fleet.yaml leads out", "", files{"bad/fleet.yaml": "-> /elsewhere.yaml"},
			"bad/fleet.yaml: it leads out of the repository",
		},
		{
			"fleet.yaml leads nowhere", "", files{"bad/fleet.yaml": "-> gone.yaml"},
			"bad/fleet.yaml: the repository has no such file",
		},
		{
			"pattern", "", files{"bad/fleet.yaml": "", "bad/.fleetignore": "a\n[\n"},
			"bad/.fleetignore: line 2 is not a valid pattern",
		},
		{"absent base", list + "{base: bad}]", nil, "bad: the repository has no such folder"},
		{"linked base", list + "{base: bad}]", files{"bad": "-> .."}, "bad: it leads out of the repository"},
	} {
		t.Run(test.name, func(t *testing.T) {
			all := files(overlaid(test.files, files{"good/fleet.yaml": "", "good/x.yaml": object, "good/y.yaml": "-> x.yaml"}))
			bundles := must(Discover(all.fs(), gitRepo(test.spec)))
			equal(t, []string{bundles[0].Name, bundles[0].Dir, bundles[1].Name}, []string{"shop-bad", "bad", "shop-good"})
			failsWith(t, bundles[0].Err, test.want)
			_, _, err := Translate(bundles[0], input(""))
			failsWith(t, err, test.want)
			if bundles[1].Err != nil {
				t.Error(bundles[1].Err)
			}
		})
	}
}

func TestAnOptionsFileMustExistInTheRepository(t *testing.T) {
	bundles := must(Discover(files{"a/x.yaml": object}.fs(),
		gitRepo("bundles: [{base: a, options: gone.yaml}, {base: a, options: ../../up.yaml}]")))
	equal(t, bundles[0].File, "gone.yaml")
	failsWith(t, bundles[0].Err, "a/gone.yaml: the repository has no such file")
	failsWith(t, bundles[1].Err, "it leads out of the repository")
}

func TestCollidingNamesStopEachBundle(t *testing.T) {
	bundles := must(Discover(files{
		"a-b/fleet.yaml": "", "a-b/x.yaml": object, "a/b/fleet.yaml": "", "a/b/x.yaml": object,
		"c/fleet.yaml": "\nname: shop-a-b", "c/x.yaml": object, "d/fleet.yaml": "", "d/x.yaml": object,
	}.fs(), gitRepo("")))
	for _, bundle := range bundles[:3] {
		failsWith(t, bundle.Err, "3 bundles are named shop-a-b (a-b, a/b, c)")
	}
	failsWith(t, bundles[2].Err, "c/fleet.yaml:2:")
	if bundles[3].Err != nil {
		t.Error(bundles[3].Err)
	}
}

func TestADerivedNameCannotBeThatOfFleetsAgent(t *testing.T) {
	repo := gitRepo("paths: [agent-local]")
	repo.Name = "fleet"
	failsWith(t, must(Discover(files{"agent-local/x.yaml": object}.fs(), repo))[0].Err,
		"agent-local: the bundle's name fleet-agent-local starts with fleet-agent")
}
