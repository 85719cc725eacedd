package remedy

import "maps"

// What a kind lacks a field for is advised by other means.
const (
	byHand     = "delete the object, so that it is made anew"
	takeByHand = "give it Helm's label and annotations for this release"
	liftFirst  = "apply by hand whatever in the chart lifts this"
	noPlain    = "serve a registry over TLS"
	noPassing  = "serve the archive from the repository's own host"
	interval   = "raise the annotation pawl.dev/interval"
	consent    = `consent with the annotation pawl.dev/delete-data: "true"`
)

// Dependency is for the subcharts of a chart in Git.
var Dependency = Vocabulary{
	GiveLogin:      dependencyLogin,
	GiveAuthority:  dependencyAuthority,
	GiveClientCert: dependencyClientCert,
	PlainHTTP:      dependencyPlainHTTP,
	PassLogin:      noPassing,
	PinDigest:      "commit it to the chart's charts/ folder",
	SetRepo:        "set the dependency's repository to" + theFolder,
	SetName:        "set the dependency's name to" + existing,
	SetVersion:     "set the dependency's version to" + existing,
}

const (
	dependencyLogin      = "name a Secret with them in git.dependencies.secretRef, and the address in urlPattern"
	dependencyAuthority  = "put its authority in ca.crt of the Secret that git.dependencies.secretRef names"
	dependencyClientCert = "tls.crt and tls.key in the Secret that git.dependencies.secretRef names"
	dependencyPlainHTTP  = "set git.dependencies.plainHTTP for a registry"
)

// Schema is for an address in a values.schema.json, which is fetched with no Secret.
var Schema = Vocabulary{
	GiveLogin:      "copy the definition into the schema",
	GiveAuthority:  "add its authority to the roots of Pawl's own system",
	GiveClientCert: "never sent for a schema",
}

// HelmChart is k3s's.
var HelmChart = Vocabulary{
	GiveLogin:       "name a Secret with them in spec.authSecret, or for a registry in spec.dockerRegistrySecret",
	GiveAuthority:   "put its authority in spec.repoCA, or in the ConfigMap that spec.repoCAConfigMap names",
	GiveClientCert:  "tls.crt and tls.key in the Secret that spec.authSecret names",
	PassLogin:       "set spec.authPassCredentials if this one may have them",
	PlainHTTP:       "set spec.plainHTTP for a registry",
	PollLess:        interval,
	PinDigest:       "put its address in spec.chart, and remove spec.repo",
	SetRepo:         "set spec.repo to" + theFolder,
	SetName:         "set spec.chart to" + existing,
	SetVersion:      "set spec.version to" + existing,
	SkipSchema:      "choose another version of the chart",
	SkipPreflight:   liftFirst,
	TakeOwnership:   "set spec.takeOwnership",
	ForceConflicts:  "set spec.forceConflicts to let the chart win",
	Recreate:        byHand,
	CreateNamespace: "set spec.createNamespace",
	DeleteData:      consent,
	OtherAccount:    "move the HelmChart to a trusted namespace",
	MarkOptional:    "set ignoreUpdates on the entry",
	Orphan:          "remove the HelmChart's finalizers",
}

// K0sChart is for a Chart that was written by hand.
var K0sChart = Vocabulary{
	GiveLogin:      "set username and password in spec.repository, or in the Secret of its configFrom",
	GiveAuthority:  "name its authority's file in spec.repository.caFile, or put it in ca.crt of the Secret of configFrom",
	GiveClientCert: "certFile and keyFile in spec.repository",
	PassLogin:      noPassing,
	PlainHTTP:      noPlain,
	PollLess:       interval,
	PinDigest:      "put its address in spec.chartName",
	SetRepo:        "set the repository's url to" + theFolder,
	SetName:        "set spec.chartName to" + existing,
	SetVersion:     "set spec.version to" + existing,
	SkipSchema:     "choose another version of the chart",
	SkipPreflight:  liftFirst,
	TakeOwnership:  takeByHand,
	ForceConflicts: "remove the field from the chart",
	Recreate:       byHand,
	DeleteData:     consent,
	OtherAccount:   "add kube-system to --trusted-namespaces",
	Orphan:         "remove the Chart's finalizers",
}

// K0sConfig is for a Chart that comes from k0s's configuration, or uses a repository that is listed there.
var K0sConfig = K0sChart.with(Vocabulary{
	GiveLogin:      "set username and password in the repository's entry in spec.extensions.helm.repositories",
	GiveAuthority:  "name its authority's file in caFile of the repository's entry in spec.extensions.helm.repositories",
	GiveClientCert: "certFile and keyfile of the repository's entry in spec.extensions.helm.repositories",
	PinDigest:      "put its address in the chart's chartname",
	SetName:        "set the chart's chartname to" + existing,
	SetVersion:     "set the chart's version to" + existing,
})

const (
	fleetLogin      = "name a Secret with them in the GitRepo's helmSecretName, and the address in helmRepoURLRegex"
	fleetAuthority  = "put its authority in cacerts of the Secret that the GitRepo's helmSecretName names"
	fleetClientCert = "not something that a GitRepo can give to a chart's server"
	fleetPlainHTTP  = "set basicHTTP in the Secret that the GitRepo's helmSecretName names"
)

// FleetChart is for a bundle whose chart is in a repository or registry.
var FleetChart = Vocabulary{
	GiveLogin: fleetLogin, dependencyLogin: fleetLogin,
	GiveAuthority: fleetAuthority, dependencyAuthority: fleetAuthority,
	GiveClientCert: fleetClientCert, dependencyClientCert: fleetClientCert,
	PlainHTTP: fleetPlainHTTP, dependencyPlainHTTP: fleetPlainHTTP,

	PassLogin:       noPassing,
	PollLess:        "commit less often",
	PinDigest:       "put its address in helm.chart of fleet.yaml, and remove helm.repo",
	SetRepo:         "set helm.repo in fleet.yaml to" + theFolder,
	SetName:         "set helm.chart in fleet.yaml to" + existing,
	SetVersion:      "set helm.version in fleet.yaml to" + existing,
	SkipSchema:      "set helm.skipSchemaValidation in fleet.yaml",
	SkipPreflight:   liftFirst,
	TakeOwnership:   "set helm.takeOwnership in fleet.yaml",
	ForceConflicts:  "remove the field from the bundle",
	Recreate:        "set helm.force in fleet.yaml",
	CreateNamespace: "let fleet.yaml's createNamespace and the Policy allow that",
	DeleteCRDs:      "set deleteCRDResources in fleet.yaml",
	DeleteData:      `consent with the annotation pawl.dev/delete-data: "true" on the GitRepo`,
	OtherAccount:    "name another account in the GitRepo's serviceAccount",
	MarkOptional:    "remove the entry from helm.valuesFrom in fleet.yaml",
	KubeConfigKey:   "name another Secret in the Cluster's kubeConfigSecret",
	Orphan:          "set the GitRepo's keepResources",
}

// FleetGit is for a GitRepo, and a bundle whose files are in it.
var FleetGit = FleetChart.with(Vocabulary{
	GiveLogin:      "name a Secret with them in the GitRepo's clientSecretName",
	GiveAuthority:  "put its authority in the GitRepo's caBundle",
	GiveClientCert: "tls.crt and tls.key in the Secret that the GitRepo's clientSecretName names",
	GiveSSHKey:     "name a Secret in the GitRepo's clientSecretName that has ssh-privatekey and known_hosts",
	GiveHostKey:    "put what ssh-keyscan prints in known_hosts of the Secret that the GitRepo's clientSecretName names",
	PassLogin:      "write the address that it redirects to in the GitRepo's repo",
	PlainHTTP:      "serve it over TLS",
	PollLess:       "raise the GitRepo's pollingInterval",
	SetGitRef:      "name one that exists in the GitRepo's branch or revision",
	GitURL:         "the GitRepo's repo" + invalid,
})

// HelmRelease is Flux's. Its chart comes from source-controller, which has its own advice.
var HelmRelease = Vocabulary{
	GiveLogin:        "serve the artifact without a login",
	GiveAuthority:    "add its authority to the roots of Pawl's own system",
	PassLogin:        "serve the artifact from the address that its source lists",
	SkipSchema:       "set disableSchemaValidation in spec.install and spec.upgrade",
	SkipPreflight:    liftFirst,
	TakeOwnership:    "remove disableTakeOwnership from spec.install and spec.upgrade",
	Recreate:         byHand,
	CreateNamespace:  "set spec.install.createNamespace",
	DeleteCRDs:       "delete the CRD by hand",
	DeleteData:       consent,
	OtherAccount:     "name another in spec.serviceAccountName; if there are no tenants, run Pawl with --flux-trust-all-namespaces",
	Orphan:           "set spec.suspend",
	TrustKubeConfig:  "to allow that, run the controller with --insecure-kubeconfig-exec",
	HealthChecks:     "spec.healthCheckExprs",
	CorrectDriftRule: "correct spec.driftDetection.ignore",
	RenameChart: "set spec.upgrade.chartNameChangeStrategy to InPlaceUpdate, " +
		"or delete this HelmRelease, which uninstalls it, and create it again",
}

// HelmOp is Fleet's.
var HelmOp = Vocabulary{
	GiveLogin:       "name a Secret with them in the HelmOp's helmSecretName",
	GiveAuthority:   "put its authority in cacerts of the Secret that the HelmOp's helmSecretName names",
	GiveClientCert:  "not something that a HelmOp can give to a chart's server",
	PlainHTTP:       "set basicHTTP in the Secret that the HelmOp's helmSecretName names",
	PassLogin:       noPassing,
	PollLess:        "raise the HelmOp's pollingInterval",
	PinDigest:       "put its address in the HelmOp's helm.chart, and remove helm.repo and helm.version",
	SetRepo:         "set the HelmOp's helm.repo to" + theFolder,
	SetName:         "set the HelmOp's helm.chart to" + existing,
	SetVersion:      "set the HelmOp's helm.version to" + existing,
	SkipSchema:      "set the HelmOp's helm.skipSchemaValidation",
	SkipPreflight:   liftFirst,
	TakeOwnership:   "set the HelmOp's helm.takeOwnership",
	ForceConflicts:  "remove the field from the chart",
	Recreate:        "set the HelmOp's helm.force",
	CreateNamespace: "let the HelmOp's createNamespace and the Policy allow that",
	DeleteCRDs:      "set the HelmOp's deleteCRDResources",
	DeleteData:      `consent with the annotation pawl.dev/delete-data: "true" on the HelmOp`,
	OtherAccount:    "name another account in the HelmOp's serviceAccount",
	MarkOptional:    "remove the entry from the HelmOp's helm.valuesFrom",
	KubeConfigKey:   FleetChart[KubeConfigKey],
	Orphan:          "set the HelmOp's keepResources",
}

func (v Vocabulary) with(changes Vocabulary) Vocabulary {
	changed := maps.Clone(v)
	maps.Copy(changed, changes)
	return changed
}
