// Package webhook hears of pushes from Git hosts, and asks the objects that
// follow the pushed reference to look now instead of at their next interval.
package webhook

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/bom"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/kinds/generator"
	"pawl.dev/pawl/internal/kube/cluster"
)

const (
	maxBodyBytes   = 5 << 20
	maxHeaderBytes = 64 << 10
	// maxAtOnce bounds the memory and the reads of Secrets that callers can cause.
	maxAtOnce   = 16
	readTimeout = 10 * time.Second
	workTimeout = time.Minute
	defaultKey  = "token"
	// recentFor is how long tokens are believed when a delivery concerns nobody, so that strangers cause few reads.
	recentFor = 30 * time.Second
)

// Add listens at address on every replica, leader or not. An address of "0" or "" turns it off.
func Add(mgr manager.Manager, address string, shared generator.Shared, kinds []Kind) error {
	if address == "" || address == "0" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("listen for webhooks: %w; choose another --webhook-bind-address", err)
	}
	shared.Log.Info("Listening for webhooks", "address", listener.Addr().String())
	h := &handler{
		objects: mgr.GetCache(), shared: shared, kinds: kinds, slots: make(chan struct{}, maxAtOnce), recent: cache.NewExpiring(),
		searching: make(chan struct{}, 1),
	}
	server := &http.Server{Handler: h, ReadTimeout: readTimeout, MaxHeaderBytes: maxHeaderBytes}
	return mgr.Add(&manager.Server{Name: "webhook", Listener: listener, ShutdownTimeout: new(readTimeout), Server: server})
}

// handler accepts push notifications at any path. It reads the Secret of each object with that object's rights.
type handler struct {
	objects client.Reader
	shared  generator.Shared
	kinds   []Kind
	slots   chan struct{}
	// searching admits one delivery at a time to the tokens of all objects, since anyone can cause that work.
	searching chan struct{}
	// recent holds the tokens of each secretEntries that was read lately.
	recent *cache.Expiring
}

// ServeHTTP gives one answer to all who prove nothing, whether or not their repository is in use.
func (h *handler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	status := h.serve(w, request)
	http.Error(w, http.StatusText(status), status)
}

func (h *handler) serve(w http.ResponseWriter, request *http.Request) (status int) {
	if request.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed
	}
	offered, signed := proofIn(request.Header)
	if !signed {
		return http.StatusUnauthorized
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-time.After(readTimeout):
		return http.StatusServiceUnavailable
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge
	} else if err != nil {
		return http.StatusBadRequest
	}

	// A host that tires of waiting must not leave half of the objects untold.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), workTimeout)
	defer cancel()
	pushed := parsePush(request.Header, body)
	d := delivery{handler: h, body: body, proof: offered, push: pushed, secrets: map[secretEntries]bool{}, tokens: map[string]bool{}}
	for _, kind := range h.kinds {
		err = errors.Join(err, d.each(ctx, kind, d.tell))
	}
	// One hook often serves a whole group of repositories, and a host turns it off after a few refusals.
	if !d.proven {
		select {
		case h.searching <- struct{}{}:
			defer func() { <-h.searching }()
		case <-time.After(readTimeout):
			return http.StatusServiceUnavailable
		}
		for _, kind := range h.kinds {
			err = errors.Join(err, d.each(ctx, kind, d.recognise))
		}
	}
	if err != nil {
		h.shared.Log.Warn("Cannot pass on a webhook", "error", err)
	}
	switch {
	case !d.proven:
		return http.StatusUnauthorized
	case err != nil:
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}

// delivery is one request.
type delivery struct {
	*handler
	body  []byte
	proof proof
	push  push
	// secrets and tokens remember whether the proof holds for each, and proven whether it did for any.
	secrets map[secretEntries]bool
	tokens  map[string]bool
	proven  bool
}

type secretEntries struct {
	types.NamespacedName
	keys    string
	account cluster.Account
}

// each calls visit for the objects of a kind that have a webhook's Secret.
func (d *delivery) each(ctx context.Context, kind Kind, visit func(context.Context, client.Object, Subscription) error) error {
	list := kind.NewList()
	if err := d.objects.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var failures error
	err := meta.EachListItem(list, func(item runtime.Object) error {
		if wanted := kind.Subscription(item.(client.Object)); wanted.Secret != "" {
			failures = errors.Join(failures, visit(ctx, item.(client.Object), wanted))
		}
		return nil
	})
	return errors.Join(err, failures)
}

func (d *delivery) tell(ctx context.Context, object client.Object, wanted Subscription) error {
	if !d.push.isOf(wanted.URL) || !d.provesFor(ctx, object.GetNamespace(), wanted, false) {
		return nil
	}
	d.proven = true
	if commit, moved := d.push.moves(wanted.Ref); moved {
		return d.refresh(ctx, object, commit)
	}
	return nil
}

// recognise accepts the caller, and has no effect on the object.
func (d *delivery) recognise(ctx context.Context, object client.Object, wanted Subscription) error {
	d.proven = d.proven || d.provesFor(ctx, object.GetNamespace(), wanted, true)
	return nil
}

func (d *delivery) provesFor(ctx context.Context, namespace string, wanted Subscription, recentWillDo bool) bool {
	if len(wanted.Keys) == 0 {
		wanted.Keys = []string{defaultKey}
	}
	account := cluster.Account{Namespace: namespace, Name: wanted.ServiceAccount}
	if wanted.ServiceAccount == "" {
		account = d.shared.Trust.DefaultAccount(namespace, !wanted.Local)
	}
	name := secretEntries{types.NamespacedName{Namespace: namespace, Name: wanted.Secret}, fmt.Sprint(wanted.Keys), account}
	if holds, known := d.secrets[name]; known {
		return holds
	}
	tokens, known := d.recent.Get(name)
	if !known || !recentWillDo {
		tokens = d.readTokens(ctx, name, wanted.Keys)
	}
	d.secrets[name] = slices.ContainsFunc(tokens.([][]byte), d.holdsFor)
	return d.secrets[name]
}

// holdsFor hashes the body once for each token, however many Secrets have it.
func (d *delivery) holdsFor(token []byte) bool {
	holds, known := d.tokens[string(token)]
	if !known {
		holds = d.proof.holds(token, d.body)
		d.tokens[string(token)] = holds
	}
	return holds
}

func (h *handler) readTokens(ctx context.Context, name secretEntries, keys []string) (tokens [][]byte) {
	entries, err := h.shared.SecretData(ctx, name.account, name.Namespace, name.Name)
	if err != nil {
		h.shared.Log.Warn("Cannot read a webhook's Secret", "object", "Secret "+name.String(), "error", err)
	}
	for _, key := range keys {
		// Editors add a byte order mark and a final line break to a file.
		tokens = append(tokens, bytes.TrimRight(bom.Decode(entries[key]), "\r\n"))
	}
	// Any other failure says nothing of the Secret.
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		h.recent.Set(name, tokens, recentFor)
	}
	return tokens
}

// refresh makes its token from the body, so a notification that is delivered twice has one effect.
func (d *delivery) refresh(ctx context.Context, object client.Object, commit string) error {
	token := source.PushToken(commit, sha256.Sum256(d.body))
	if object.GetAnnotations()[v1alpha1.RefreshAnnotation] == token {
		return nil
	}
	patch, _ := json.Marshal(token) // A string always encodes.
	patch = fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, v1alpha1.RefreshAnnotation, patch)
	err := d.shared.Live.Patch(ctx, object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, patch))
	return client.IgnoreNotFound(err)
}

// Kind is a kind of object that follows a Git repository.
type Kind struct {
	NewList func() client.ObjectList
	// Subscription returns what an object follows, or the zero value.
	Subscription func(client.Object) Subscription
}

// Subscription says which pushes an object wants to hear of.
type Subscription struct {
	URL string
	// Ref matches no push if it names a commit.
	Ref v1alpha1.GitRef
	// Secret is beside the object. Without one, nothing is accepted.
	Secret string
	// Keys are the entries of the Secret that may hold the shared secret. The default is token.
	Keys []string
	// ServiceAccount is the one that the object names, if any. Local says that it deploys to this cluster
	// only. Together they choose the account that reads the Secret, as they do for the object's other Secrets.
	ServiceAccount string
	Local          bool
}

// Releases is the Kind for Pawl's own Release.
var Releases = Kind{
	NewList: func() client.ObjectList { return &v1alpha1.ReleaseList{} },
	Subscription: func(object client.Object) Subscription {
		spec := object.(*v1alpha1.Release).Spec
		wanted := OfSpec(spec)
		wanted.Local = spec.KubeConfig == nil
		return wanted
	},
}

// OfSpec returns the subscription of a Release's spec, whichever clusters that is for.
func OfSpec(spec v1alpha1.ReleaseSpec) Subscription {
	git := spec.Chart.Git
	if git == nil || git.WebhookSecretRef == nil {
		return Subscription{}
	}
	return Subscription{URL: git.URL, Ref: git.Ref, Secret: git.WebhookSecretRef.Name, ServiceAccount: spec.ServiceAccountName}
}
