package managed

func refusedRoutes() []Route { return nil }
