package store

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/userns"
)

// The files of an instance.
const (
	recordFile  = "instance.json"
	processFile = "process.json"
	// StoppedFile is as old as the instance's stop.
	StoppedFile = "stopped"
	// LogFile has the guest's output since it started.
	LogFile = "log"
	// ChangesFolder is the overlay's upper one.
	ChangesFolder = "upper"
)

// Instance is the record of one.
type Instance struct {
	ID, Name   string
	Generation int
	Image      string
}

// Key is [sandbox.Instance.Key].
func (i Instance) Key() string { return sandbox.Instance{ID: i.ID, Generation: i.Generation}.Key() }

// Folder holds the instance's files.
func (i Instance) Folder() string {
	return filepath.Join(SandboxFolder(i.ID), strconv.Itoa(i.Generation))
}

// SandboxFolder holds all of a sandbox but its images. The ID must have passed [CheckID].
func SandboxFolder(id string) string { return filepath.Join(sandboxesFolder, id) }

// VolumesFolder holds a sandbox's volumes.
func VolumesFolder(id string) string { return filepath.Join(SandboxFolder(id), "volumes") }

// CheckID refuses an ID that is not safe in a path and in an overlay's options.
func CheckID(id string) error {
	if id == "" || len(id) > 64 || strings.Trim(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "" {
		return fmt.Errorf("%.80q is not a sandbox's ID", id)
	}
	return nil
}

// Create records an instance of a stored image.
func (s *Store) Create(instance Instance) error {
	if err := CheckID(instance.ID); err != nil {
		return err
	}
	return s.Edit(func(index *Index) error {
		if _, found := index.Images[instance.Image]; !found {
			return fmt.Errorf("%w: %s", sandbox.ErrNoImage, instance.Image)
		}
		for _, folder := range []string{SandboxFolder(instance.ID), VolumesFolder(instance.ID), instance.Folder()} {
			if err := s.Mkdir(s.Path(folder)); err != nil {
				return err
			}
		}
		if err := write(s.Path(instance.Folder(), recordFile), instance); err != nil {
			return err
		}
		return errUnchanged
	})
}

// Forget makes an instance's folder one that is only left to be deleted.
func (s *Store) Forget(instance Instance) error {
	return os.RemoveAll(s.Path(instance.Folder(), recordFile))
}

// Find returns the instance with a key, or wraps [sandbox.ErrNoInstance].
func (s *Store) Find(key string) (instance Instance, err error) {
	id, generation, _ := strings.Cut(key, ".")
	if err := CheckID(id); err != nil {
		return instance, err
	}
	instance.ID = id
	instance.Generation, _ = strconv.Atoi(generation)
	if err = read(s.Path(instance.Folder(), recordFile), &instance); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w from %s", sandbox.ErrNoInstance, s.Folder)
	}
	return instance, err
}

// Sandboxes returns the ID of each of which anything exists.
func (s *Store) Sandboxes() (ids []string, err error) {
	entries, err := os.ReadDir(s.Path(sandboxesFolder))
	for _, entry := range entries {
		if entry.IsDir() && CheckID(entry.Name()) == nil {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// Instances returns those of one sandbox, or with "" of all. One whose record is
// missing or damaged has no image, and can still be stopped and removed.
func (s *Store) Instances(id string) (instances []Instance, err error) {
	ids := []string{id}
	if id == "" {
		if ids, err = s.Sandboxes(); err != nil {
			return nil, err
		}
	}
	for _, id := range ids {
		entries, err := os.ReadDir(s.Path(SandboxFolder(id)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			generation, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			instance := Instance{ID: id, Generation: generation}
			err = read(s.Path(instance.Folder(), recordFile), &instance)
			if _, unread := errors.AsType[*fs.PathError](err); unread && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			instances = append(instances, instance)
		}
	}
	return instances, nil
}

// Process returns what last ran the instance. The zero value is not running.
func (s *Store) Process(instance Instance) (process userns.Process, err error) {
	content, err := os.ReadFile(s.Path(instance.Folder(), processFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return process, err
	}
	_ = json.Unmarshal(content, &process) // only a crash leaves half of it, and then nothing runs
	return process, nil
}

// SetProcess does not wait for the disk, since no process outlives a crash.
func (s *Store) SetProcess(instance Instance, process userns.Process) error {
	content, err := json.Marshal(process)
	return errors.Join(err, os.WriteFile(s.Path(instance.Folder(), processFile), content, 0o600), os.RemoveAll(s.Path(instance.Folder(), StoppedFile)))
}

func volumeName(target string) string {
	sum := sha256.Sum256([]byte(path.Clean(target)))
	return fmt.Sprintf("%x", sum[:12])
}

// volumes calls each with every volume's folder, name and the generation that made it.
func (s *Store) volumes(id string, each func(folder, name string, generation int)) error {
	entries, err := os.ReadDir(s.Path(VolumesFolder(id)))
	for _, entry := range entries {
		name, number, _ := strings.Cut(entry.Name(), ".")
		if generation, err := strconv.Atoi(number); err == nil {
			each(filepath.Join(VolumesFolder(id), entry.Name()), name, generation)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Volume returns the folder, which may not exist yet, of the instance's volume at target.
func (s *Store) Volume(instance sandbox.Instance, target string) (string, error) {
	wanted := volumeName(target)
	found := filepath.Join(VolumesFolder(instance.ID), wanted+"."+strconv.Itoa(instance.Generation))
	err := s.volumes(instance.ID, func(folder, name string, generation int) {
		if name == wanted && instance.Renewed[path.Clean(target)] <= generation && generation <= instance.Generation {
			found = folder
		}
	})
	return found, err
}

// StaleVolumes returns the folders of those that a later generation made, or that keep has renewed.
func (s *Store) StaleVolumes(keep sandbox.Instance) (stale []string, err error) {
	renewed := map[string]int{}
	for target, generation := range keep.Renewed {
		renewed[volumeName(target)] = generation
	}
	err = s.volumes(keep.ID, func(folder, name string, generation int) {
		if generation < renewed[name] || generation > keep.Generation {
			stale = append(stale, folder)
		}
	})
	return stale, err
}
