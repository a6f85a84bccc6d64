package stack
import "testing"
func TestAdds(t *testing.T) {}
func TestColours(t *testing.T) { t.Fatal("\x1b[31mred\x1b[0m \x01") }
func TestOff(t *testing.T) { t.Skip() }
func TestSecret(t *testing.T) {
	t.Run("one", func(t *testing.T) {})
	t.Run("two", func(t *testing.T) { t.Fail() })
}
