package adopt

import (
	"testing"

	"pawl.dev/pawl/internal/chart/values"
	"pawl.dev/pawl/internal/release/records"
)

func TestSecretsThatReachNoSecretAreKnownByTheirNames(t *testing.T) {
	nothing, err := readRendered(&records.Record{})
	if err != nil {
		t.Fatal(err)
	}
	for text, secret := range map[string]bool{
		`env: ["DB_PASSWORD=hunter2"]`:                             true,
		`env: ["DB_PASS=hunter2"]`:                                 true,
		`extraEnv: "- name: DB_PASSWORD\n  value: hunter2"`:        true,
		`extraEnv: '[{"name": "API_KEY", "value": "hunter2"}]'`:    true,
		`extraArgs: ["--password=hunter2"]`:                        true,
		`extraArgs: ["--auth-token", "hunter2"]`:                   true,
		`command: "serve --password hunter2"`:                      true,
		`config: "password: hunter2"`:                              true,
		`config: '{"clientSecret":"hunter2"}'`:                     true,
		`pw: hunter2`:                                              true,
		`basicAuth: "ann:hunter2"`:                                 true,
		`database: "app:hunter2@tcp(db)/app"`:                      true,
		`apiKeys: [hunter2]`:                                       true,
		`env: ["LOG_LEVEL=debug"]`:                                 false,
		`image: "registry.example/external-secrets:v1"`:            false,
		`spread: [{topologyKey: zone, matchLabelKeys: [version]}]`: false,
		`banner: "Change your password often"`:                     false,
	} {
		tree, err := values.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if taken := new(Draft).takeSecrets(tree, "", false, nothing); (len(taken) > 0) != secret || (len(tree) > 0) == secret {
			t.Errorf("%s: withheld %v and left %v", text, taken, tree)
		}
	}
}
