package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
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
	anchors  map[string]ast.Node
	problems []problem
	nodes    int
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
	source = bytes.TrimPrefix(source, []byte("\uFEFF"))
	for number, line := range bytes.Split(source, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text: save the file as UTF-8", file, number+1)
		}
	}
	tree, err := parser.ParseBytes(bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n")), 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, fmt.Errorf("%s:%d: not valid YAML: %s", file, syntax.GetToken().Position.Line, syntax.GetMessage())
	} else if err != nil {
		return nil, fmt.Errorf("%s: not valid YAML: %w", file, err)
	}
	root := &node{document: &document{file: file, anchors: map[string]ast.Node{}}, line: 1, kind: nothing}
	for _, each := range tree.Docs {
		if _, directive := each.Body.(*ast.DirectiveNode); each.Body == nil || directive {
			continue
		}
		if root.kind != nothing {
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here, and a config is one", file, each.Body.GetToken().Position.Line)
		}
		root.fill(each.Body, 0)
	}
	return root, root.document.err()
}

func (n *node) fill(source ast.Node, depth int) {
	// Aliases can make a small file endless.
	const mostNodes, deepest = 1 << 20, 32
	if n.document.nodes++; n.document.nodes > mostNodes || depth > deepest {
		n.fail("the config nests too deep or is too large, perhaps through an alias")
		return
	}
	switch source := source.(type) {
	case nil, *ast.NullNode:
	case *ast.AnchorNode:
		n.document.anchors[source.Name.GetToken().Value] = source.Value
		n.fill(source.Value, depth)
	case *ast.AliasNode:
		if target, known := n.document.anchors[source.Value.GetToken().Value]; known {
			n.fill(target, depth+1)
		} else {
			n.fail("no anchor is named %s; if this is text, put it in quotes", source.Value.GetToken().Value)
		}
	case *ast.TagNode:
		n.fill(source.Value, depth)
	case *ast.SequenceNode:
		n.kind = list
		for i, item := range source.Values {
			child := &node{document: n.document, path: fmt.Sprintf("%s[%d]", n.path, i), line: item.GetToken().Position.Line, kind: nothing}
			child.fill(item, depth+1)
			n.children = append(n.children, child)
		}
	case ast.MapNode:
		n.fillMapping(source.MapRange(), depth)
	case *ast.LiteralNode:
		n.setText(source.Value.Value)
	default:
		n.setText(source.GetToken().Value)
	}
}

func (n *node) fillMapping(entries *ast.MapNodeIter, depth int) {
	n.kind = mapping
	var inherited []*node
	for entries.Next() {
		key := entries.Key().GetToken()
		child := &node{document: n.document, path: n.path, line: key.Position.Line, kind: nothing, name: key.Value}
		if !entries.Key().IsMergeKey() {
			child.path = strings.TrimPrefix(n.path+"."+key.Value, ".")
			n.children = append(n.children, child)
		}
		if child.fill(entries.Value(), depth+1); entries.Key().IsMergeKey() {
			for _, base := range child.items() {
				inherited = append(inherited, base.entries()...)
			}
		}
	}
	for _, child := range inherited {
		if n.child(child.name) == nil {
			n.children = append(n.children, child)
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
