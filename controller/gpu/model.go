package gpu

import (
	"regexp"
	"strings"
)

// vertexNames gives Vertex AI's name for the models that it rents. The first match wins.
var vertexNames = []struct {
	driver *regexp.Regexp
	vertex string
}{
	{regexp.MustCompile(`\bP4\b`), "NVIDIA_TESLA_P4"},
	{regexp.MustCompile(`\bP100\b`), "NVIDIA_TESLA_P100"},
	{regexp.MustCompile(`\bV100\b`), "NVIDIA_TESLA_V100"},
	{regexp.MustCompile(`\bT4\b`), "NVIDIA_TESLA_T4"},
	{regexp.MustCompile(`\bL4\b`), "NVIDIA_L4"},
	{regexp.MustCompile(`\bA100\b.*\b80GB\b`), "NVIDIA_A100_80GB"},
	{regexp.MustCompile(`\bA100\b.*\b40GB\b`), "NVIDIA_TESLA_A100"},
	{regexp.MustCompile(`\bH100\b.*\b(80GB|PCIE)\b`), "NVIDIA_H100_80GB"},
	{regexp.MustCompile(`\bH200\b`), "NVIDIA_H200_141GB"},
	{regexp.MustCompile(`\bB200\b`), "NVIDIA_B200"},
	{regexp.MustCompile(`\bGB200\b`), "NVIDIA_GB200"},
	{regexp.MustCompile(`\bRTX PRO 6000\b`), "NVIDIA_RTX_PRO_6000"},
}

var word = regexp.MustCompile(`[A-Z0-9]+`)

// AcceleratorType returns the name by which a deployment asks for this GPU, or "" if its model is unknown.
// A GPU has just one, because quota and prices go by that name.
func (d Device) AcceleratorType() string {
	name := strings.ToUpper(d.Name)
	for _, known := range vertexNames {
		if known.driver.MatchString(name) {
			return known.vertex
		}
	}
	return strings.Join(word.FindAllString(name, -1), "_")
}
