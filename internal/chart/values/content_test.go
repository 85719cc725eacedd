package values

import (
	"strings"
	"testing"
)

func parsed(t *testing.T, text string) Values {
	t.Helper()
	tree, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return tree
}

func TestInexactFindsEachSpellingOfANumberThatLosesDigits(t *testing.T) {
	for text, want := range map[string]string{
		`{safe: 9007199254740991, quoted: "9007199254740993", small: 1e-30}`: "",
		`{a: {b: [1, -9007199254740993]}}`:                                   "a.b[1]",
		`{"json": 9007199254740993}`:                                         "json",
		"hex: 0x20000000000001":                                              "hex",
		"grouped: 9_007_199_254_740_993":                                     "grouped",
		"huge: 123456789012345678901234567890":                               "huge",
	} {
		if got := Inexact(parsed(t, text)); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	assigned := Values{}
	if err := Assign(assigned, "id=9007199254740993", ""); err != nil || Inexact(assigned) != "" {
		t.Errorf("an assignment is exact, but got %v, %v", assigned, err)
	}
}

func TestEncryptedNamesAValueAndPassesOverWholeDocuments(t *testing.T) {
	for text, want := range map[string]string{
		"user: {password: 'SECRET'}\nsops: {mac: 'SECRET'}":                    "user.password",
		"sops: {mac: 'SECRET'}":                                                "sops.mac",
		"sops: {enabled: true}\npassword: ENC[jasypt]":                         "",
		"file: \"password: SECRET\"":                                           "",
		"extra: [{apiVersion: v1, data: {a: 'SECRET'}, sops: {}}]":             "extra[0].data.a",
		"extra: [{apiVersion: example.com/v1, spec: {a: 'SECRET'}, sops: {}}]": "",
	} {
		text = strings.ReplaceAll(text, "SECRET", "ENC[AES256_GCM,data:cHc=,iv:aXY=,tag:dGFn,type:str]")
		if got := Encrypted(parsed(t, text)); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
