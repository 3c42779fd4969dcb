package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// node is a YAML value that remembers where it stands. Scalars stay text until
// a setting says what they are, so a key of 001 or 1e3 is kept as written.
type node struct {
	document *document
	path     string
	line     int

	kind     kind
	text     string
	name     string  // in its mapping
	children []*node // of a mapping or a list
}

type kind string

const (
	nothing kind = "nothing"
	scalar  kind = "a single value"
	mapping kind = "a mapping"
	list    kind = "a list"
)

type document struct {
	file     string
	problems []problem
	nodes    int
	// asked, if set, is told each key that a mapping may have.
	asked func(path, key string)
}

type problem struct {
	line int
	text string
}

func (n *node) fail(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if n.path != "" {
		text = n.path + ": " + text
	}
	n.document.problems = append(n.document.problems, problem{n.line, text})
}

// check fails the node with err, if there is one, and reports whether all is well.
func (n *node) check(err error) bool {
	if err != nil {
		n.fail("%v", err)
	}
	return err == nil
}

// err returns every problem found, a line each, in the file's order.
func (d *document) err() error {
	const mostProblems = 20
	slices.SortStableFunc(d.problems, func(a, b problem) int { return a.line - b.line })
	var errs []error
	for _, p := range d.problems[:min(len(d.problems), mostProblems)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s", d.file, p.line, p.text))
	}
	return errors.Join(errs...)
}

func parse(file string, source []byte) (*node, error) {
	lines := bytes.Split(source, []byte("\n"))
	for number, line := range lines {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text: save the file as UTF-8", file, number+1)
		}
	}
	root := &node{document: &document{file: file}, line: 1, kind: nothing}
	for documents := yaml.NewDecoder(bytes.NewReader(source)); ; {
		var tree yaml.Node
		if err := documents.Decode(&tree); errors.Is(err, io.EOF) {
			return root, root.document.err()
		} else if err != nil {
			return nil, syntaxError(file, lines, err)
		}
		if body := tree.Content[0]; root.kind != nothing && body.Tag != nullTag {
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here, and a config is one", file, body.Line)
		}
		root.fill(tree.Content[0], 0)
	}
}

const nullTag, mergeTag = "!!null", "!!merge"

func syntaxError(file string, lines [][]byte, err error) error {
	syntax, located := errors.AsType[*yaml.LoadError](err)
	switch {
	case !located:
		return fmt.Errorf("%s: not valid YAML: %w", file, err)
	case bytes.ContainsRune(lines[min(max(syntax.Mark.Line, 1), len(lines))-1], '\t'):
		return fmt.Errorf("%s:%d: not valid YAML: %s; the line has a tab, and YAML indents with spaces", file, syntax.Mark.Line, syntax.Message)
	case syntax.ContextMsg != "" && syntax.ContextMark.Line != syntax.Mark.Line:
		return fmt.Errorf("%s:%d: not valid YAML: %s, %s that starts on line %d",
			file, syntax.Mark.Line, syntax.Message, syntax.ContextMsg, syntax.ContextMark.Line)
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", file, syntax.Mark.Line, syntax.Message)
}

func (n *node) fill(source *yaml.Node, depth int) {
	// Aliases can make a small file endless.
	const mostNodes, deepest = 1 << 20, 32
	n.document.nodes++
	if n.document.nodes > mostNodes || depth > deepest {
		n.fail("the config nests too deep or is too large, perhaps through an alias")
		return
	}
	switch {
	case source.Kind == yaml.AliasNode:
		n.fill(source.Alias, depth+1)
	case source.Kind == yaml.SequenceNode:
		n.kind = list
		for i, item := range source.Content {
			child := &node{document: n.document, path: fmt.Sprintf("%s[%d]", n.path, i), line: item.Line, kind: nothing}
			child.fill(item, depth+1)
			n.children = append(n.children, child)
		}
	case source.Kind == yaml.MappingNode:
		n.fillMapping(source.Content, depth)
	case source.Tag != nullTag:
		n.setText(source.Value)
	}
}

func (n *node) fillMapping(keysAndValues []*yaml.Node, depth int) {
	n.kind = mapping
	var inherited []*node
	lines := map[string]int{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		key := pair[0]
		child := &node{document: n.document, path: strings.TrimPrefix(n.path+"."+key.Value, "."), line: key.Line, kind: nothing, name: key.Value}
		child.fill(pair[1], depth+1)
		switch {
		case key.Tag == mergeTag:
			for _, base := range child.items() {
				inherited = append(inherited, base.entries()...)
			}
		case lines[child.name] > 0:
			child.fail("it is already set on line %d", lines[child.name])
		default:
			lines[child.name], n.children = child.line, append(n.children, child)
		}
	}
	for _, child := range inherited {
		if lines[child.name] == 0 {
			lines[child.name], n.children = child.line, append(n.children, child)
		}
	}
}

var variable = regexp.MustCompile(`\$?\$\{([^}]*)\}`)

func (n *node) setText(text string) {
	n.kind = scalar
	n.text = variable.ReplaceAllStringFunc(text, func(reference string) string {
		if strings.HasPrefix(reference, "$$") {
			return reference[1:]
		}
		name := reference[2 : len(reference)-1]
		value, set := os.LookupEnv(name)
		if !set {
			n.fail("the environment variable %s is not set", name)
		}
		return value
	})
}

func (n *node) child(name string) *node {
	for _, child := range n.children {
		if n.kind == mapping && child.name == name {
			return child
		}
	}
	return nil
}

// at returns the named child for an error's sake, or the node itself if it has none.
func (n *node) at(name string) *node {
	if child := n.child(name); child != nil {
		return child
	}
	return n
}

// asName returns the key of a mapping's entry as a value.
func (n *node) asName() *node {
	name := *n
	name.kind, name.text = scalar, n.name
	return &name
}

func (n *node) is(wanted kind) bool {
	if n.kind != wanted {
		n.fail("expected %s, found %s", wanted, n.kind)
	}
	return n.kind == wanted
}

// entries returns a mapping's values. A mapping whose lines are all commented out has none.
func (n *node) entries() []*node {
	if n.kind == nothing || !n.is(mapping) {
		return nil
	}
	return n.children
}

// items returns a list's items, taking anything else for a list of one.
func (n *node) items() []*node {
	if n.kind == list || n.kind == nothing {
		return n.children
	}
	return []*node{n}
}
