package proxy

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// productSource returns all Go source of the repository that is not a test.
func productSource(t *testing.T) string {
	var source strings.Builder
	root := os.DirFS("..")
	err := fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			source.Write(must(fs.ReadFile(root, path)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return source.String()
}

func TestManualListsEveryErrorCode(t *testing.T) {
	t.Parallel()
	source, manual := productSource(t), string(must(os.ReadFile("../docs/api.md")))
	listed := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| [45]\\d\\d \\| `(\\w+)` \\|").FindAllStringSubmatch(manual, -1) {
		listed[row[1]] = true
		if !strings.Contains(source, `"`+row[1]+`"`) {
			t.Errorf("docs/api.md lists %s, which no code gives", row[1])
		}
	}
	// A code follows its status, or is handed to a helper named for one.
	used := regexp.MustCompile(`(?:fasthttp\.Status[A-Z]\w+|\.conflict\(\w+, \w+),\s+"([a-z_]+)",`).FindAllStringSubmatch(source, -1)
	if len(used) < len(listed) {
		t.Errorf("the search found %d uses of %d codes, so it misses some", len(used), len(listed))
	}
	for _, use := range used {
		if !listed[use[1]] {
			t.Errorf("docs/api.md lacks the code %s", use[1])
		}
	}
}
