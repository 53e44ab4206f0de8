package kubetest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (p *pod) makeVolumes() error {
	for _, volume := range p.spec.Spec.Volumes {
		if p.volumes[volume.Name] != "" {
			continue
		}
		folder, err := p.makeVolume(volume)
		if group := p.security().FSGroup; err == nil && group != nil {
			err = giveToGroup(folder, int(*group), projection(volume) != nil)
		}
		if err != nil {
			return fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", volume.Name, err)
		}
		p.volumes[volume.Name] = folder
	}
	return nil
}

func (p *pod) makeVolume(volume corev1.Volume) (string, error) {
	if source := volume.PersistentVolumeClaim; source != nil {
		claim, err := p.node.cluster.api.Claims(p.spec.Namespace).Get(p.node.ctx, source.ClaimName, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		folder := p.node.claimFolder(claim)
		return folder, makeFolder(folder, 0o755)
	}
	folder := filepath.Join(p.folder, "volumes", volume.Name)
	if err := makeFolder(folder, 0o777); err != nil {
		return "", err
	}
	switch empty, files := volume.EmptyDir, projection(volume); {
	case files != nil:
		return folder, p.project(folder, files)
	case empty == nil:
		return "", errors.New("the stand-in node lacks this kind of volume")
	case empty.Medium != corev1.StorageMediumMemory:
		return folder, nil
	case empty.SizeLimit != nil:
		return folder, mountMemory(folder, empty.SizeLimit.Value())
	default:
		return folder, mountMemory(folder, 0)
	}
}

// projection spells Secret and ConfigMap volumes as projected ones. It is nil for other kinds.
func projection(volume corev1.Volume) *corev1.ProjectedVolumeSource {
	if s := volume.Secret; s != nil {
		source := &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: s.SecretName}, Items: s.Items, Optional: s.Optional}
		return &corev1.ProjectedVolumeSource{DefaultMode: s.DefaultMode, Sources: []corev1.VolumeProjection{{Secret: source}}}
	}
	if m := volume.ConfigMap; m != nil {
		source := &corev1.ConfigMapProjection{LocalObjectReference: m.LocalObjectReference, Items: m.Items, Optional: m.Optional}
		return &corev1.ProjectedVolumeSource{DefaultMode: m.DefaultMode, Sources: []corev1.VolumeProjection{{ConfigMap: source}}}
	}
	return volume.Projected
}

func (p *pod) isProjected(name string) bool {
	return slices.ContainsFunc(p.spec.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name && projection(v) != nil })
}

// project writes the files once. As under a kubelet, they are reached through links.
func (p *pod) project(folder string, volume *corev1.ProjectedVolumeSource) (err error) {
	write := func(path, content string, mode *int32, failed error) {
		if err = cmp.Or(err, failed); err == nil {
			err = writeFile(filepath.Join(folder, "..data", path), []byte(content), fs.FileMode(*cmp.Or(mode, volume.DefaultMode)))
			top, _, _ := strings.Cut(path, "/")
			_ = os.Symlink(filepath.Join("..data", top), filepath.Join(folder, top)) // it may exist
		}
	}
	keys := func(resource, name string, items []corev1.KeyToPath, optional *bool) {
		data, failed := p.data(resource, name)
		if apierrors.IsNotFound(failed) && optional != nil && *optional {
			return
		}
		err = cmp.Or(err, failed)
		for _, item := range items {
			content, failed := p.key(resource, name, item.Key)
			write(item.Path, content, item.Mode, failed)
		}
		if len(items) == 0 {
			for key, content := range data {
				write(key, content, nil, nil)
			}
		}
	}
	for _, source := range volume.Sources {
		switch {
		case source.Secret != nil:
			keys("secrets", source.Secret.Name, source.Secret.Items, source.Secret.Optional)
		case source.ConfigMap != nil:
			keys("configmaps", source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
		case source.ServiceAccountToken != nil:
			token, failed := p.node.cluster.token(p.spec.Namespace, p.spec.Spec.ServiceAccountName)
			write(source.ServiceAccountToken.Path, token, nil, failed)
		case source.DownwardAPI != nil:
			for _, item := range source.DownwardAPI.Items {
				value, failed := p.field(cmp.Or(item.FieldRef, &corev1.ObjectFieldSelector{}).FieldPath)
				write(item.Path, value, item.Mode, failed)
			}
		}
	}
	return err
}

// data reads a Secret or a ConfigMap.
func (p *pod) data(resource, name string) (map[string]string, error) {
	object, err := p.node.cluster.api.Core.Get().Namespace(p.spec.Namespace).Resource(resource).Name(name).Do(p.node.ctx).Get()
	if err != nil {
		return nil, err
	}
	secret, ok := object.(*corev1.Secret)
	if !ok {
		return object.(*corev1.ConfigMap).Data, nil
	}
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, nil
}

func (p *pod) key(resource, name, key string) (string, error) {
	data, err := p.data(resource, name)
	value, found := data[key]
	if err == nil && !found {
		err = fmt.Errorf("couldn't find key %s in %s %s/%s", key, resource, p.spec.Namespace, name)
	}
	return value, err
}

// giveToGroup applies fsGroup, to every file and at every mount.
func giveToGroup(folder string, gid int, readOnly bool) error {
	return filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return err
		}
		mode := info.Mode() | 0o660
		if readOnly {
			mode = info.Mode() | 0o440
		}
		if info.IsDir() {
			mode |= fs.ModeSetgid | 0o110
		}
		return errors.Join(os.Lchown(path, -1, gid), os.Chmod(path, mode))
	})
}

// subPath finds a path in a volume. If it is missing, it becomes a folder with the volume's mode.
func subPath(volume, path string) (string, error) {
	info, err := os.Stat(volume)
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(volume)
	if err != nil {
		return "", err
	}
	defer root.Close()
	reached := "."
	for part := range strings.SplitSeq(path, "/") {
		reached = filepath.Join(reached, part)
		if _, err = root.Stat(reached); errors.Is(err, fs.ErrNotExist) {
			err = errors.Join(root.MkdirAll(reached, 0o700), root.Chmod(reached, info.Mode()))
		}
		if err != nil {
			return "", err
		}
	}
	return filepath.Join(volume, reached), nil
}

// makeFolder and writeFile give a mode whatever the umask. A folder that exists keeps its own.
func makeFolder(folder string, mode fs.FileMode) error {
	if _, err := os.Stat(folder); err == nil {
		return nil
	}
	return errors.Join(makeFolder(filepath.Dir(folder), 0o755), os.MkdirAll(folder, mode), os.Chmod(folder, mode))
}

func writeFile(path string, content []byte, mode fs.FileMode) error {
	return errors.Join(makeFolder(filepath.Dir(path), 0o755), os.WriteFile(path, content, mode), os.Chmod(path, mode))
}
