package source

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
)

const (
	// objectOverhead is charged for each object and each file, so that empty ones are bounded too.
	objectOverhead = 128
	maxFolderDepth = 128
)

type gitObject struct {
	kind plumbing.ObjectType
	data []byte
}

type gitObjects map[plumbing.Hash]gitObject

// packReader inflates a pack within a budget. go-git's own parser expands a delta before it tells anyone its size.
type packReader struct {
	left, limit int64
	room        *budget.Claim
	excess      error
	byHash      gitObjects
	byOffset    map[int64]gitObject
	// waiting holds the deltas whose base has not been seen, by its hash or its offset.
	waiting map[deltaBase][]packEntry
}

type deltaBase struct {
	hash   plumbing.Hash
	offset int64
}

type packEntry struct {
	offset int64
	gitObject
}

func (r *gitRemote) readPack(pack io.Reader) (gitObjects, error) {
	p := packReader{
		left: r.options.MaxGitBytes, limit: r.options.MaxGitBytes, room: r.client.room,
		excess: r.tooLarge("inflates to more than " + fault.Bytes(r.options.MaxGitBytes)),
		byHash: gitObjects{}, byOffset: map[int64]gitObject{}, waiting: map[deltaBase][]packEntry{},
	}
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	for ; err == nil && count > 0; count-- {
		err = p.readEntry(scanner)
	}
	return p.byHash, err
}

func (p *packReader) spend(size uint64) error {
	if size > uint64(p.left) || p.left-int64(size) < objectOverhead {
		return p.excess
	}
	p.left -= int64(size) + objectOverhead
	return p.room.Need(p.limit-p.left, p.limit)
}

func (p *packReader) readEntry(scanner *packfile.Scanner) error {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	if err := p.spend(uint64(header.Length)); err != nil {
		return err
	}
	content := &sizedBuffer{data: make([]byte, 0, header.Length)}
	if _, _, err := scanner.NextObject(content); err != nil {
		return err
	}
	entry := packEntry{header.Offset, gitObject{header.Type, content.data}}
	if header.Type.IsDelta() {
		base, found := p.byHash[header.Reference]
		if header.Type == plumbing.OFSDeltaObject {
			base, found = p.byOffset[header.OffsetReference]
		}
		if !found {
			key := deltaBase{header.Reference, header.OffsetReference}
			p.waiting[key] = append(p.waiting[key], entry)
			return nil
		}
		if entry.gitObject, err = p.expand(base, entry.data); err != nil {
			return err
		}
	}
	return p.add(entry)
}

// add names an object by its content, so a server cannot pass one off as another, and expands the deltas that waited for it.
func (p *packReader) add(first packEntry) (err error) {
	for queue := []packEntry{first}; len(queue) > 0; queue = queue[1:] {
		entry := queue[0]
		hash := plumbing.ComputeHash(entry.kind, entry.data)
		p.byHash[hash], p.byOffset[entry.offset] = entry.gitObject, entry.gitObject
		for _, key := range []deltaBase{{hash: hash}, {offset: entry.offset}} {
			for _, delta := range p.waiting[key] {
				if delta.gitObject, err = p.expand(entry.gitObject, delta.data); err != nil {
					return err
				}
				queue = append(queue, delta)
			}
			delete(p.waiting, key)
		}
	}
	return nil
}

func (p *packReader) expand(base gitObject, delta []byte) (gitObject, error) {
	// A delta starts with the sizes of its base and of its result.
	_, width := binary.Uvarint(delta)
	size, sizeWidth := binary.Uvarint(delta[max(width, 0):])
	if width <= 0 || sizeWidth <= 0 {
		return gitObject{}, packfile.ErrInvalidDelta
	}
	if err := p.spend(size); err != nil {
		return gitObject{}, err
	}
	data, err := packfile.PatchDelta(base.data, delta)
	return gitObject{base.kind, data}, err
}

// sizedBuffer refuses more than the size that an object's header declared.
type sizedBuffer struct{ data []byte }

func (b *sizedBuffer) Write(data []byte) (int, error) {
	if len(data) > cap(b.data)-len(b.data) {
		return 0, io.ErrShortBuffer
	}
	b.data = append(b.data, data...)
	return len(data), nil
}

// treeBuilder counts a folder or file each time that it appears, since a few objects can name each other a billion times.
type treeBuilder struct {
	*gitRemote
	objects gitObjects
	files   int
	bytes   int64
}

func (r *gitRemote) treeOf(objects gitObjects, hash plumbing.Hash) (*Tree, error) {
	commit := objects[hash]
	header, _, _ := bytes.Cut(commit.data, []byte("\n"))
	top, isCommit := bytes.CutPrefix(header, []byte("tree "))
	if commit.kind != plumbing.CommitObject || !isCommit {
		return nil, fault.Transient(ReasonChartNotFound,
			"%s in %s is a %s, not a commit; name a commit, or a tag of one", hash, r.subject, commit.kind)
	}
	b := treeBuilder{gitRemote: r, objects: objects}
	root, err := b.folder(plumbing.NewHash(string(top)), 0)
	if err != nil {
		return nil, err
	}
	return &Tree{root: root, boundary: "the repository", bytes: b.bytes}, nil
}

func (b *treeBuilder) folder(hash plumbing.Hash, depth int) (*node, error) {
	if depth > maxFolderDepth {
		return nil, b.tooLarge(fmt.Sprintf("nests folders more than %d deep", maxFolderDepth))
	}
	var encoded plumbing.MemoryObject
	var listing object.Tree
	encoded.SetType(b.objects[hash].kind)
	if _, err := encoded.Write(b.objects[hash].data); err != nil || listing.Decode(&encoded) != nil {
		return nil, b.notGit()
	}
	folder := newFolder()
	for _, entry := range listing.Entries {
		if !isPlainName(entry.Name) {
			return nil, fault.Permanent(ReasonPathRefused,
				"%s has a file named %q, which is not a safe name; remove it", b.subject, entry.Name)
		}
		child, err := b.entry(entry, depth)
		if err != nil {
			return nil, err
		}
		folder.children[entry.Name] = child
	}
	return folder, nil
}

func (b *treeBuilder) entry(entry object.TreeEntry, depth int) (*node, error) {
	if b.files++; b.files > b.options.MaxGitFiles {
		return nil, b.tooLarge(fmt.Sprintf("has more than %d files and folders", b.options.MaxGitFiles))
	}
	content := b.objects[entry.Hash]
	if b.bytes += int64(len(content.data)+len(entry.Name)) + objectOverhead; b.bytes > b.options.MaxGitBytes {
		return nil, b.tooLarge("inflates to more than " + fault.Bytes(b.options.MaxGitBytes))
	}
	switch {
	case entry.Mode == filemode.Dir:
		return b.folder(entry.Hash, depth+1)
	case entry.Mode == filemode.Submodule:
		return &node{kind: submoduleNode}, nil
	case content.kind != plumbing.BlobObject:
		return nil, b.notGit()
	case entry.Mode == filemode.Symlink:
		return &node{kind: linkNode, data: content.data}, nil
	}
	return &node{data: content.data}, nil
}
