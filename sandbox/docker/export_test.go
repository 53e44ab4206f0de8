package docker

import (
	"time"

	"github.com/docker/docker/client"
)

func (b *Backend) Client() *client.Client { return b.client }

func (b *Backend) LoseCgroups() { b.controls = controls{} }

func (b *Backend) SetRegistryPatience(patience time.Duration) { b.registryPatience = patience }
