package managed

import "context"

func deploymentRoutes() []Route { return nil }

func (s *Service) keepSchedules(context.Context) {}
