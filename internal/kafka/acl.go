package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoAuthorizer means that the cluster enforces no ACLs.
var ErrNoAuthorizer = errors.New("the cluster has no authorizer")

// ACL is one rule of the cluster's authorizer.
type ACL struct {
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
	Kind            kmsg.ACLResourceType
	Pattern         kmsg.ACLResourcePatternType
	Resource        string
}

// ACLs returns every rule.
func (c *Cluster) ACLs(ctx context.Context) (acls []ACL, err error) {
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	} else if response.ErrorCode == kerr.SecurityDisabled.Code {
		return nil, ErrNoAuthorizer
	}
	for _, resource := range response.Resources {
		for _, rule := range resource.ACLs {
			acls = append(acls, ACL{rule.Principal, rule.Host, rule.Operation, rule.PermissionType, resource.ResourceType, resource.ResourcePatternType, resource.ResourceName})
		}
	}
	return acls, kerr.ErrorForCode(response.ErrorCode)
}

// AddACLs creates rules.
func (c *Cluster) AddACLs(ctx context.Context, acls []ACL) error {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, acl := range acls {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			ResourceType: acl.Kind, ResourcePatternType: acl.Pattern, ResourceName: acl.Resource,
		})
	}
	response, err := request.RequestWith(ctx, c.client)
	for i := 0; err == nil && i < len(response.Results); i++ {
		err = kerr.ErrorForCode(response.Results[i].ErrorCode)
	}
	return err
}

// RemoveACLs deletes exactly those rules.
func (c *Cluster) RemoveACLs(ctx context.Context, acls []ACL) error {
	request := kmsg.NewPtrDeleteACLsRequest()
	for _, acl := range acls {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			Principal: &acl.Principal, Host: &acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			ResourceType: acl.Kind, ResourcePatternType: acl.Pattern, ResourceName: &acl.Resource,
		})
	}
	response, err := request.RequestWith(ctx, c.client)
	for i := 0; err == nil && i < len(response.Results); i++ {
		err = kerr.ErrorForCode(response.Results[i].ErrorCode)
	}
	return err
}
