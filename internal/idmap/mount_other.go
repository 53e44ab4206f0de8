//go:build !linux

package idmap

import (
	"errors"
	"fmt"
	"os"
)

// Ensure wraps [errors.ErrUnsupported]: only Linux has idmapped mounts.
func Ensure(source, _ string, _ Mapping) error {
	return fmt.Errorf("make an idmapped mount of %s: %w", source, errors.ErrUnsupported)
}

// Release wraps [errors.ErrUnsupported]: only Linux has idmapped mounts.
func Release(target string) error {
	return fmt.Errorf("release the idmapped mount %s: %w", target, errors.ErrUnsupported)
}

// Tree wraps [errors.ErrUnsupported]: only Linux has idmapped mounts.
func Tree(source string, mapping Mapping) (*os.File, error) { return nil, Ensure(source, "", mapping) }
