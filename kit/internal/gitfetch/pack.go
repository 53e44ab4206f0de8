package gitfetch

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/go-git/go-billy/v5/memfs"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/sbx/sbx/internal/hint"
)

// Limits on what a server sends, which is held in memory.
const (
	maxPackBytes     = 512 << 20
	maxObjectBytes   = 256 << 20
	maxExpandedBytes = 4 << 30
	maxObjects       = 1_000_000
)

func tooLarge(format string, limit int) error {
	return hint.With(fmt.Errorf("the repository is too large: "+format, limit),
		"name a branch or tag, which needs no history; or give the kit a small repository, or push it to a registry")
}

func readPack(ctx context.Context, from io.Reader) (*packfile.Packfile, error) {
	file, err := memfs.New().Create("pack")
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(file, io.LimitReader(from, maxPackBytes+1))
	if err != nil {
		return nil, err
	}
	if size > maxPackBytes {
		return nil, tooLarge("the download passes %d MiB", maxPackBytes>>20)
	}
	if err := checkSizes(ctx, packfile.NewScanner(io.NewSectionReader(file, 0, size))); err != nil {
		return nil, err
	}
	var indexer idxfile.Writer
	parser, err := packfile.NewParser(packfile.NewScanner(io.NewSectionReader(file, 0, size)), &indexer)
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(); err != nil {
		return nil, err
	}
	index, err := indexer.Index()
	if err != nil {
		return nil, err
	}
	return packfile.NewPackfile(index, nil, file, 0), nil
}

// checkSizes refuses a pack that expands too far, before any object is kept.
func checkSizes(ctx context.Context, scanner *packfile.Scanner) error {
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if count > maxObjects {
		return tooLarge("it has more than %d objects", maxObjects)
	}
	var total uint64
	for ; count > 0 && ctx.Err() == nil; count-- {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		size := uint64(header.Length)
		if size <= maxObjectBytes {
			var start firstBytes
			if _, _, err := scanner.NextObject(&start); err != nil {
				return err
			}
			if _, skip := binary.Uvarint(start); header.Type.IsDelta() && skip > 0 {
				// A delta starts with the sizes of its base and of its result.
				result, _ := binary.Uvarint(start[skip:])
				size = max(size, result)
			}
		}
		if size > maxObjectBytes {
			return tooLarge("a file passes %d MiB", maxObjectBytes>>20)
		}
		if total += size; total > maxExpandedBytes {
			return tooLarge("it expands to more than %d GiB", maxExpandedBytes>>30)
		}
	}
	return ctx.Err()
}

type firstBytes []byte

func (b *firstBytes) Write(more []byte) (int, error) {
	*b = append(*b, more[:min(len(more), 2*binary.MaxVarintLen64-len(*b))]...)
	return len(more), nil
}
