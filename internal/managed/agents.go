package managed

func agentRoutes() []Route { return nil }
