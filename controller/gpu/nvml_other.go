//go:build !(cgo && linux)

package gpu

func load() Inventory {
	return None("this build cannot load NVIDIA's driver, which takes Linux and cgo")
}
