//go:build amd64 || arm64

package vulkan

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/internal/testing/need"
)

// The loader reads its environment once, so these tests run in a child.
const childVariable = "TROUPE_TEST_CHILD"

func child(t *testing.T, env []string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), args...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{childVariable + "=1"})
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func inChild() bool { return os.Getenv(childVariable) != "" }

func TestMissingDriver(t *testing.T) {
	if !inChild() {
		drivertest.Require(t, Driver())
		none := filepath.Join(t.TempDir(), "none.json")
		child(t, []string{"VK_DRIVER_FILES=" + none, "VK_ICD_FILENAMES=" + none}, "-test.run=^TestMissingDriver$")
		return
	}
	_, err := Driver().Open(driver.Config{})
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	assert.ErrorContains(t, err, "mesa-vulkan-drivers")
}

const (
	layerSettings = `khronos_validation.report_flags = error,warn,perf
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
khronos_validation.log_filename = stdout
khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
`
	noLayer = "the Khronos validation layer is not installed"
)

// TestValidation runs the other tests under the Khronos validation layer, after
// showing that the layer objects to a missing barrier. TROUPE_REQUIRE may name
// vulkan-validation.
func TestValidation(t *testing.T) {
	if inChild() {
		omitBarrier(t)
		return
	}
	drivertest.Require(t, Driver())
	settings := filepath.Join(t.TempDir(), "vk_layer_settings.txt")
	require.NoError(t, os.WriteFile(settings, []byte(layerSettings), 0o600))
	env := []string{"VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation", "VK_LAYER_SETTINGS_PATH=" + settings}
	messages := func(out string) []string {
		return slices.DeleteFunc(strings.Split(out, "\n"), func(line string) bool { return !strings.Contains(line, "Validation ") })
	}

	out := child(t, env, "-test.v", "-test.run=^TestValidation$")
	if strings.Contains(out, noLayer) && !need.Required("vulkan-validation") {
		t.Skip(noLayer)
	}
	require.Contains(t, strings.Join(messages(out), "\n"), "SYNC-HAZARD", out)
	assert.Empty(t, messages(child(t, env, "-test.skip=^Test(Validation|MissingDriver)$")))
}

func omitBarrier(t *testing.T) {
	r := newRig(t, Driver(), driver.Config{})
	if !strings.Contains(string(must(os.ReadFile("/proc/self/maps"))), "khronos_validation") {
		t.Skip(noLayer)
	}
	a, b := r.zeros(4), r.zeros(4)
	intercept(&r.c.vk.cmdPipelineBarrier, failing(0))
	r.finish(fill(a, 1), transfer(b, a))
}
