package idmap

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// namespaces keeps one for each mapping, since making it costs a fork of this process.
var namespaces sync.Map

// Tree returns the mount that [Ensure] would make, attached nowhere.
func Tree(source string, mapping Mapping) (*os.File, error) {
	namespace, known := namespaces.Load(mapping)
	if !known {
		made, err := userNamespace(mapping)
		if err != nil {
			return nil, err
		}
		if namespace, known = namespaces.LoadOrStore(mapping, made); known {
			_ = made.Close()
		}
	}
	tree, err := mappedTree(source, namespace.(*os.File), unix.AT_RECURSIVE)
	if err != nil {
		if tree, err = mappedTree(source, namespace.(*os.File), 0); err != nil {
			return nil, err
		}
	}
	return os.NewFile(uintptr(tree), source), nil
}
