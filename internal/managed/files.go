package managed

func fileRoutes() []Route { return nil }
