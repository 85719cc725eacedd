package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"pawl.dev/pawl/internal/fault"
)

const (
	maxAdvertisementBytes = 32 << 20
	// recentCommits is how much history is searched for a commit before all of it is.
	recentCommits = 50
	wholeHistory  = 0
)

// errNotOffered means that the server refused a want, as it does when a branch moves during a fetch.
var errNotOffered = errors.New("the server does not offer the commit")

func (r *gitRemote) readAdvertisement(server uploadPack) (*packp.AdvRefs, error) {
	excess := r.tooLarge("lists references of more than " + fault.Bytes(maxAdvertisementBytes))
	body := r.client.limit(server.advertisement(), maxAdvertisementBytes, excess, 4, 4*maxAdvertisementBytes)
	advertised := packp.NewAdvRefs()
	err := advertised.Decode(body)
	if body.err != nil || err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, server.explain(cmp.Or(body.err, err))
	}
	return advertised, nil
}

// checkout fetches the commit alone if the server allows that, and otherwise looks for it in the history.
func (r *gitRemote) checkout(ctx context.Context, commit string) (*Tree, error) {
	hash := plumbing.NewHash(commit)
	alone := func(advertised *packp.AdvRefs) []plumbing.Hash { return wantsFor(hash, advertised) }
	for _, try := range []struct {
		wants func(*packp.AdvRefs) []plumbing.Hash
		depth int
	}{{alone, 1}, {allTips, recentCommits}, {allTips, wholeHistory}} {
		objects, err := r.fetch(ctx, try.wants, try.depth)
		if err != nil && !errors.Is(err, errNotOffered) {
			return nil, err
		}
		if _, found := objects[hash]; found {
			return r.treeOf(objects, hash)
		}
	}
	return nil, fault.Transient(ReasonChartNotFound,
		"%s has no commit %s on any branch or tag; push it, or name another", r.subject, commit)
}

// wantsFor returns what to ask for to get one commit, or nothing if the server would refuse.
func wantsFor(commit plumbing.Hash, advertised *packp.AdvRefs) []plumbing.Hash {
	for name, tip := range advertised.References {
		if tip == commit || advertised.Peeled[name] == commit {
			return []plumbing.Hash{tip}
		}
	}
	isHead := advertised.Head != nil && *advertised.Head == commit
	if isHead || advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
		return []plumbing.Hash{commit}
	}
	return nil
}

func allTips(advertised *packp.AdvRefs) (tips []plumbing.Hash) {
	for name, tip := range advertised.References {
		if isBranchOrTag(name) {
			tips = append(tips, tip)
		}
	}
	plumbing.HashesSort(tips)
	return slices.Compact(tips)
}

func (r *gitRemote) fetch(ctx context.Context, wants func(*packp.AdvRefs) []plumbing.Hash, depth int) (gitObjects, error) {
	server, advertised, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	defer server.close()
	request := packp.NewUploadRequest()
	if request.Wants = wants(advertised); len(request.Wants) == 0 {
		return nil, errNotOffered
	}
	body, err := encodeRequest(request, advertised.Capabilities, depth)
	if err != nil {
		return nil, server.explain(err)
	}
	reply, err := server.request(ctx, body)
	if err != nil {
		return nil, server.explain(err)
	}
	excess := r.tooLarge("takes more than " + fault.Bytes(r.options.MaxPackBytes) + " to download")
	limited := &boundedReader{source: reply, left: r.options.MaxPackBytes, excess: excess}
	objects, err := r.readReply(limited, request.Capabilities.Supports(capability.Sideband64k))
	if err != nil && !errors.Is(err, errNotOffered) {
		return nil, server.explain(cmp.Or(limited.err, err))
	}
	return objects, err
}

func encodeRequest(request *packp.UploadRequest, offered *capability.List, depth int) ([]byte, error) {
	// With nothing to negotiate, multi_ack changes no reply. Some servers insist on it.
	for _, wanted := range []capability.Capability{
		capability.MultiACKDetailed, capability.Sideband64k, capability.OFSDelta, capability.NoProgress, capability.Shallow,
	} {
		if offered.Supports(wanted) {
			if err := request.Capabilities.Set(wanted); err != nil {
				return nil, err
			}
		}
	}
	if offered.Supports(capability.Shallow) {
		request.Depth = packp.DepthCommits(depth)
	}
	var body bytes.Buffer
	err := errors.Join(request.Encode(&body), pktline.NewEncoder(&body).EncodeString("done\n"))
	return body.Bytes(), err
}

// readReply passes over the list of shallow commits, which ends in NAK, and reads the pack.
func (r *gitRemote) readReply(reply io.Reader, multiplexed bool) (gitObjects, error) {
	lines := pktline.NewScanner(reply)
	for lines.Scan() {
		if strings.HasPrefix(string(lines.Bytes()), "NAK") {
			if multiplexed {
				reply = sideband.NewDemuxer(sideband.Sideband64k, reply)
			}
			return r.readPack(reply)
		}
	}
	if _, refused := errors.AsType[*pktline.ErrorLine](lines.Err()); refused {
		return nil, errNotOffered
	}
	return nil, io.ErrUnexpectedEOF
}

func (r *gitRemote) tooLarge(how string) error {
	return fault.Transient(ReasonSourceTooLarge,
		"%s %s, which is the limit; move what is deployed to a smaller repository, or pin a commit that has a tag",
		r.subject, how)
}

func (r *gitRemote) notGit() error {
	return fault.Transient(ReasonSourceInvalid, "the reply from %s does not follow Git's protocol; "+
		"check that git clone accepts the address, and that it is not a web or login page", r.subject)
}
