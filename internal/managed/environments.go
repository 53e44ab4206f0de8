package managed

func environmentRoutes() []Route { return nil }
