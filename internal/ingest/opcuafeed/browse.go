package opcuafeed

import (
	"context"
	"fmt"

	"github.com/gopcua/opcua"
	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
)

// Variable is a node that has a value.
type Variable struct {
	// Path is the names of the nodes that lead to it from the server's objects, with a dot between them.
	Node, Path, Type, Unit string
}

// Browse visits each variable among a server's objects, but for those that the standard itself defines, and for properties.
func (s Server) Browse(ctx context.Context, visit func(Variable)) error {
	const mostNodes = 1_000_000
	c, err := s.load()
	if err != nil {
		return err
	}
	client, err := c.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer hangUp(ctx, client)
	type place struct {
		id   *ua.NodeID
		path string
	}
	seen := map[string]bool{}
	for waiting := []place{{id: ua.NewNumericNodeID(0, id.ObjectsFolder)}}; len(waiting) > 0; waiting = waiting[1:] {
		references, err := client.Node(waiting[0].id).References(ctx, id.HierarchicalReferences, ua.BrowseDirectionForward, ua.NodeClassObject|ua.NodeClassVariable, true)
		if err != nil {
			return fmt.Errorf("%s: %w", waiting[0].id, err)
		} else if len(seen) > mostNodes {
			return fmt.Errorf("it has more than %d nodes, which is the limit", mostNodes)
		}
		var ids []*ua.NodeID
		var paths []string
		for _, each := range references {
			node := ua.NewNodeIDFromExpandedNodeID(each.NodeID)
			if node.Namespace() == 0 || each.NodeID.ServerIndex != 0 || each.ReferenceTypeID.IntID() == id.HasProperty || seen[node.String()] {
				continue
			}
			seen[node.String()], waiting = true, append(waiting, place{node, waiting[0].path + each.BrowseName.Name + "."})
			if each.NodeClass == ua.NodeClassVariable {
				ids, paths = append(ids, node), append(paths, waiting[0].path+each.BrowseName.Name)
			}
		}
		if err := describe(ctx, client, ids, paths, visit); err != nil {
			return err
		}
	}
	return nil
}

func describe(ctx context.Context, client *opcua.Client, ids []*ua.NodeID, paths []string, visit func(Variable)) error {
	values, err := readAll(ctx, client, ids, ua.AttributeIDValue)
	if err != nil {
		return err
	}
	units, err := unitsOf(ctx, client, ids)
	for i := 0; err == nil && i < len(ids); i++ {
		found := Variable{Node: ids[i].String(), Path: paths[i], Type: "no value", Unit: units[i]}
		if value := values[i].Value; contentOf(values[i]) != nil {
			if found.Type = typeName(value.Type()); value.Has(ua.VariantArrayValues) {
				found.Type += fmt.Sprint(shapeOf(value))
			}
		}
		visit(found)
	}
	return err
}
