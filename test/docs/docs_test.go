// Package docs checks that the manual keeps up with the code.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

const root = "../../"

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func referenceSection(t *testing.T, heading string) string {
	_, section, _ := strings.Cut(read(t, root+"docs/reference.md"), "\n## "+heading)
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

func expectSame(t *testing.T, inCode, listed []string) {
	t.Helper()
	if len(inCode) == 0 {
		t.Fatal("nothing was found in the code")
	}
	for _, name := range inCode {
		if !slices.Contains(listed, name) {
			t.Errorf("docs/reference.md lacks %s", name)
		}
	}
	for _, name := range listed {
		if !slices.Contains(inCode, name) {
			t.Errorf("docs/reference.md lists %s, which the code lacks", name)
		}
	}
}

func TestTheReferenceListsEveryRoute(t *testing.T) {
	routes := strings.NewReplacer("...", "", "{$}", "").Replace(read(t, root+"internal/api/routes.go"))
	expectSame(t, captures(`"[A-Z]+ (/\S*)":`, routes), captures("[` ](/[^`? ]*)", referenceSection(t, "Routes")))
}

func TestTheReferenceListsEveryMetric(t *testing.T) {
	var code strings.Builder
	testenv.Must(t, filepath.WalkDir(root+"internal", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			code.WriteString(read(t, path))
		}
		return err
	}))
	firstCells := strings.Join(captures("(?m)^\\| (`.*?) \\|", referenceSection(t, "Metrics")), " ")
	expectSame(t, captures(`(?:counter|gauge|Gauge)\("(\w+)"`, code.String()), captures(`(\w+)`, firstCells))
}

// anchors returns the link targets that a page's headings make.
func anchors(page string) (all []string) {
	for _, heading := range captures(`(?m)^#+ (.*)`, strings.ToLower(page)) {
		all = append(all, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading, ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		pages, _ := filepath.Glob(root + pattern) // the pattern is well formed
		for _, page := range pages {
			for _, link := range captures(`\]\(([^)]*)\)`, read(t, page)) {
				file, anchor, _ := strings.Cut(link, "#")
				if strings.HasPrefix(file, "http") {
					continue
				}
				target := page
				if file != "" {
					target = filepath.Join(filepath.Dir(page), file)
				}
				if _, err := os.Stat(target); err != nil {
					t.Errorf("%s links to %s, which does not exist", page, link)
				} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
					t.Errorf("%s links to %s, and that page has no such heading", page, link)
				}
			}
		}
	}
}
