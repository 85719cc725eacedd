package devcluster

import "strconv"

const (
	loopback = "127.0.0.1"

	apiServerName         = "kube-apiserver"
	controllerManagerName = "kube-controller-manager"
	schedulerName         = "kube-scheduler"

	clientQPS   = 2000
	clientBurst = 4000
)

func apiServerArgs(dir *workDir, keys *pki, datastoreURL string, port int) []string {
	return []string{
		"--etcd-servers=" + datastoreURL,
		"--bind-address=" + loopback,
		"--secure-port=" + strconv.Itoa(port),
		// A loopback address is not valid as an endpoint of the kubernetes Service.
		"--advertise-address=" + loopback,
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",

		"--tls-cert-file=" + keys.server.certFile,
		"--tls-private-key-file=" + keys.server.keyFile,
		"--client-ca-file=" + keys.clientsFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + keys.serviceAccountKeyFile,
		"--service-account-signing-key-file=" + keys.serviceAccountKeyFile,

		"--requestheader-client-ca-file=" + keys.proxyAuthority.certFile,
		"--requestheader-allowed-names=" + keys.proxyClient.cert.Subject.CommonName,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + keys.proxyClient.certFile,
		"--proxy-client-key-file=" + keys.proxyClient.keyFile,

		// Services resolve to their endpoints, of which there are none, instead
		// of to a cluster IP. The egress gate refuses whatever else is not local.
		"--enable-aggregator-routing",
		"--egress-selector-config-file=" + dir.file(egressConfigFile),

		"--kubelet-preferred-address-types=InternalIP",
		"--kubelet-certificate-authority=" + keys.authority.certFile,
		"--kubelet-client-certificate=" + keys.apiServerClient.certFile,
		"--kubelet-client-key=" + keys.apiServerClient.keyFile,

		// Only the node lifecycle controller would lift this plugin's taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--allow-privileged",
		// Started events are the record of pod starts.
		"--event-ttl=168h",
	}
}

// unqueuedArgs spare each request the cost of queues, since nothing here needs protecting from its clients.
var unqueuedArgs = []string{
	"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
}

func controllerManagerArgs(dir *workDir, keys *pki) []string {
	return append(controllerArgs(dir, controllerManagerName),
		// The node sends no heartbeats, and its volumes need no attaching or resizing.
		"--controllers=*,-node-lifecycle-controller",
		"--controllers=-persistentvolume-attach-detach-controller,-persistentvolume-expander-controller",
		"--root-ca-file="+keys.authority.certFile,
		"--service-account-private-key-file="+keys.serviceAccountKeyFile,
		// The default is a system folder, which it would try to create.
		"--flex-volume-plugin-dir="+dir.file("volume-plugins"),
		// A binding that loses a write conflict is retried only at this interval.
		"--pvclaimbinder-sync-period=1s",
	)
}

func controllerArgs(dir *workDir, name string) []string {
	return []string{
		"--kubeconfig=" + dir.componentKubeconfig(name),
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=" + strconv.Itoa(clientQPS),
		"--kube-api-burst=" + strconv.Itoa(clientBurst),
	}
}
