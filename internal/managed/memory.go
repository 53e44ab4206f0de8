package managed

func memoryRoutes() []Route { return nil }
