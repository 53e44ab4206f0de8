package daemon

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sbx/sbx/internal/imageregistry"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/template"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/sandbox"
)

const registryPatience = 10 * time.Second

// clusterImage pins an image and reads its settings in its registry. The nodes may
// have an image, or a login, that the daemon lacks, so a failure only costs those.
func (d *daemon) clusterImage(ctx context.Context, c checkedRequest, report func(sandbox.Progress)) (sandbox.Image, error) {
	image, err := c.backend.Image(ctx, cmp.Or(c.Template, c.review.Plan.Image))
	if err != nil || c.Pull == template.PullNever {
		return sandbox.Image{ID: image.ID}, err
	}
	login, err := d.imageLogin(ctx, image.ID, c.CreateRequest, report)
	if err != nil {
		return image, err
	}
	asking, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	described, err := imageregistry.Describe(asking, image.ID, login, upstream.Transport(c.settings, c.shell, d.secrets.Get))
	if err != nil && ctx.Err() == nil {
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: fmt.Sprintf("the image %s is left to the nodes, since sbx cannot read it in its registry: %.300v", image.ID, err)})
		return sandbox.Image{ID: image.ID}, nil
	}
	return described, err
}

// useImage makes an image the one that a sandbox's next instance starts from.
func useImage(config *sandbox.Config, target placement.Target, image sandbox.Image) {
	config.Instance.Image, config.Image = image.ID, image.ImageConfig
	if target.Backend == placement.Kubernetes {
		config.Instance.Base = &image
	}
}
