package opcua

import (
	"context"
	"errors"
	"strings"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"sluice/internal/plant/source"
	"sluice/internal/setting"
)

// maxDepth bounds a walk through folders or data types.
const maxDepth = 64

// Browse implements source.Browser. It lists the variables below the Objects folder,
// without the standard Server object and the properties of variables.
func (c *client) Browse(ctx context.Context, found func(source.Variable) error) error {
	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	var stopped error
	w := &walk{session: s, seen: map[string]bool{}, found: func(v source.Variable) error {
		stopped = found(v)
		return stopped
	}}
	objects := []*ua.NodeID{ua.NewNumericNodeID(0, id.ObjectsFolder)}
	top, err := s.references(ctx, objects, id.HierarchicalReferences, ua.BrowseDirectionForward)
	if err == nil {
		err = w.visit(ctx, nil, top[0])
	}
	if err != nil && stopped == nil {
		return c.server.explain(err)
	}
	return err
}

type walk struct {
	session *session
	seen    map[string]bool
	found   func(source.Variable) error
}

// visit reports the variables among a node's children and below them, depth first.
func (w *walk) visit(ctx context.Context, path []string, references []*ua.ReferenceDescription) error {
	var children []*ua.ReferenceDescription
	var ids []*ua.NodeID
	for _, r := range references {
		target := w.localID(r.NodeID)
		if target == nil || target.Namespace() == 0 || w.seen[target.String()] || len(path) >= maxDepth {
			continue
		}
		w.seen[target.String()] = true
		children, ids = append(children, r), append(ids, target)
	}
	below, err := w.session.references(ctx, ids, id.HierarchicalReferences, ua.BrowseDirectionForward)
	if err != nil {
		return err
	}

	// Each variable takes three attributes: its value, its access level, and its unit.
	var wanted []*ua.ReadValueID
	for i, child := range children {
		if child.NodeClass == ua.NodeClassVariable {
			var unit *ua.NodeID
			below[i], unit = withoutProperties(below[i])
			wanted = append(wanted, attribute(ids[i], ua.AttributeIDValue), attribute(ids[i], ua.AttributeIDUserAccessLevel),
				attribute(unit, ua.AttributeIDValue))
		}
	}
	facts, err := w.session.read(ctx, wanted)
	if err != nil {
		return err
	}
	for i, child := range children {
		childPath := append(path[:len(path):len(path)], child.BrowseName.Name)
		if child.NodeClass == ua.NodeClassVariable {
			err = w.report(childPath, ids[i], facts[0], facts[1], facts[2])
			facts = facts[3:]
		}
		if err == nil {
			err = w.visit(ctx, childPath, below[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// localID gives nil for a node on another server.
func (w *walk) localID(expanded *ua.ExpandedNodeID) *ua.NodeID {
	n := nodeOf(expanded.NodeID, nil)
	n.uri = expanded.NamespaceURI
	local, err := w.session.resolve(n)
	if err != nil || expanded.ServerIndex != 0 {
		return nil
	}
	return local
}

// withoutProperties gives a variable's members, and the node with its unit or else the null node.
func withoutProperties(references []*ua.ReferenceDescription) (members []*ua.ReferenceDescription, unit *ua.NodeID) {
	unit = ua.NewTwoByteNodeID(0)
	for _, r := range references {
		switch {
		case r.BrowseName.Name == "EngineeringUnits":
			unit = ua.NewNodeIDFromExpandedNodeID(r.NodeID)
		case r.ReferenceTypeID.Namespace() != 0 || r.ReferenceTypeID.IntID() != id.HasProperty:
			members = append(members, r)
		}
	}
	return members, unit
}

func (w *walk) report(path []string, target *ua.NodeID, present, access, unit *ua.DataValue) error {
	sample := sampleOf(present)
	if errors.Is(sample.Err, errStructure) {
		return nil
	}
	v := source.Variable{
		Name:    strings.Join(path, "_"),
		Address: setting.Map[string]{{Name: "node", Value: nodeOf(target, *w.session.namespaces.Load()).String()}},
		Comment: typeName(present.Value.Type()) + " " + excerpt(sample.Value),
	}
	if isBad(present.Status) {
		v.Comment = statusName(present.Status)
	}
	if level, _ := access.Value.Value().(uint8); ua.AccessLevelType(level)&ua.AccessLevelTypeCurrentWrite != 0 {
		v.Comment += ", can be written"
	}
	if object, ok := unit.Value.Value().(*ua.ExtensionObject); ok {
		if units, ok := object.Value.(*ua.EUInformation); ok {
			v.Unit = units.DisplayName.Text
		}
	}
	return w.found(v)
}

// references gives all references of one kind for each node (Part 4, 5.8.2). A node that
// cannot be browsed has none.
func (s *session) references(
	ctx context.Context, nodes []*ua.NodeID, kind uint32, direction ua.BrowseDirection,
) ([][]*ua.ReferenceDescription, error) {
	var send func([]*ua.NodeID) ([][]*ua.ReferenceDescription, error)
	send = func(batch []*ua.NodeID) ([][]*ua.ReferenceDescription, error) {
		request := &ua.BrowseRequest{
			View: &ua.ViewDescription{ViewID: ua.NewTwoByteNodeID(0)}, RequestedMaxReferencesPerNode: largestBatch,
		}
		for _, n := range batch {
			request.NodesToBrowse = append(request.NodesToBrowse, &ua.BrowseDescription{
				NodeID: n, BrowseDirection: direction, ReferenceTypeID: ua.NewNumericNodeID(0, kind), IncludeSubtypes: true,
				NodeClassMask: uint32(ua.NodeClassObject | ua.NodeClassVariable | ua.NodeClassDataType),
				ResultMask:    uint32(ua.BrowseResultMaskAll),
			})
		}
		answer, err := call[*ua.BrowseResponse](ctx, s, request)
		if err != nil {
			return nil, err
		}
		all := make([][]*ua.ReferenceDescription, len(answer.Results))
		for i, result := range answer.Results {
			all[i], err = s.restOf(ctx, result)
			if err != nil {
				return nil, err
			}
		}
		// A server can continue only a few lists at a time, so the others are asked for singly.
		for i, result := range answer.Results {
			if result.StatusCode == ua.StatusBadNoContinuationPoints && len(batch) > 1 && i < len(batch) {
				alone, err := send(batch[i : i+1])
				if err != nil {
					return nil, err
				}
				copy(all[i:i+1], alone)
			}
		}
		return all, nil
	}
	return inBatches(s, &s.browseLimit, nodes, send, func() []*ua.ReferenceDescription { return nil })
}

// restOf gives a result's references together with those that did not fit in it.
func (s *session) restOf(ctx context.Context, result *ua.BrowseResult) ([]*ua.ReferenceDescription, error) {
	all := result.References
	for len(result.ContinuationPoint) > 0 {
		request := &ua.BrowseNextRequest{ContinuationPoints: [][]byte{result.ContinuationPoint}}
		answer, err := call[*ua.BrowseNextResponse](ctx, s, request)
		if err != nil {
			return nil, err
		}
		if len(answer.Results) != 1 || isBad(answer.Results[0].StatusCode) {
			return nil, ua.StatusBadContinuationPointInvalid
		}
		result = answer.Results[0]
		all = append(all, result.References...)
	}
	return all, nil
}
