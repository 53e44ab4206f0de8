package managed

func vaultRoutes() []Route { return nil }
