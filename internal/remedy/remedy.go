// Package remedy holds the advice that names a field. Code that serves every kind of declaration gives it in a Release's
// terms, and a Vocabulary puts it into those of the kind that the user wrote. It works on text, since a message may
// have come from a render child or a stored record.
package remedy

import "strings"

// Advice on reaching a chart.
const (
	GiveLogin      = "name a Secret with them in secretRef"
	GiveAuthority  = "put its authority in ca.crt of the Secret that secretRef names"
	GiveClientCert = "tls.crt and tls.key in the Secret that secretRef names"
	GiveSSHKey     = "name a Secret in secretRef that has identity or ssh-privatekey, and known_hosts"
	GiveHostKey    = "put what ssh-keyscan prints in known_hosts of the Secret that secretRef names"
	PassLogin      = "set passCredentials if this one may have them"
	PlainHTTP      = "set plainHTTP for a registry"
	PollLess       = "use a longer interval"
	PinDigest      = "set digest to the archive's"
	SetRepo        = "set repo to" + theFolder
	SetName        = "set name to" + existing
	SetVersion     = "set version to" + existing
	SetGitRef      = "name one that exists in ref"
	GitURL         = "git.url" + invalid
)

// These make advice too long to occur by chance in a chart's own message.
const (
	theFolder = " the folder that holds index.yaml"
	existing  = " one that exists"
	invalid   = " is not a valid address"
)

// Advice on deploying it.
const (
	SkipSchema       = "set skipSchemaValidation"
	TakeOwnership    = "set takeOwnership"
	ForceConflicts   = "set forceConflicts to let the chart win"
	Recreate         = "set onImmutable to Recreate"
	CreateNamespace  = "set createNamespace"
	DeleteCRDs       = "set deleteCRDsInUse"
	DeleteData       = "consent with deleteData"
	OtherAccount     = "name another account in serviceAccountName"
	SkipPreflight    = "turn off preflight if the operation itself lifts this"
	MarkOptional     = "mark the entry optional"
	KubeConfigKey    = "name another in kubeConfig.secretRef.key"
	Orphan           = "set deletionPolicy: Orphan"
	TrustKubeConfig  = "if you trust it, pass --trust"
	RenameChart      = "allow a chart of another name"
	CorrectDriftRule = "correct spec.drift.ignore"
	HealthChecks     = "spec.healthChecks"
)

// Vocabulary maps advice to a kind's own, which must not contain any. A nil one is a Release's.
type Vocabulary map[string]string

// Reword replaces the advice in a message.
func (v Vocabulary) Reword(message string) string {
	for advice, own := range v {
		message = strings.ReplaceAll(message, advice, own)
	}
	return message
}

// Error rewords an error, which may be nil, and keeps what it wraps.
func (v Vocabulary) Error(err error) error {
	if err == nil {
		return nil
	}
	return reworded{err, v.Reword(err.Error())}
}

type reworded struct {
	cause   error
	message string
}

func (r reworded) Error() string { return r.message }
func (r reworded) Unwrap() error { return r.cause }
