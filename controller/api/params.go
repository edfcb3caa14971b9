package api

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// call is a request, parsed.
type call struct {
	name    ebb.Name // of the resource in the path
	body    []byte
	options service.Options
	paging  service.Paging
	id      string
	mask    ebb.Mask
	timeout ebb.Duration
	wait    ebb.Duration
	span    ebb.Duration
	owner   string
	force   bool
	logs    service.LogQuery
	usage   ebb.UsageQuery
}

// patience returns how long the call may wait for news.
func (c call) patience() time.Duration { return min(c.wait.Std(), maxWait) }

// param is a query parameter.
type param struct {
	name, jsonType, help string
	parse                func(c *call, value string) error
}

func text(name, help string, field func(*call) *string) param {
	return param{name, "string", help, func(c *call, value string) error {
		*field(c) = value
		return nil
	}}
}

func count(name, help string, field func(*call) *int) param {
	return param{name, "integer", help, func(c *call, value string) (err error) {
		if *field(c), err = strconv.Atoi(value); err != nil || *field(c) < 0 {
			return fmt.Errorf("%.40q is not a count", value)
		}
		return nil
	}}
}

func boolean(name, help string, field func(*call) *bool) param {
	return param{name, "boolean", help, func(c *call, value string) (err error) {
		if *field(c), err = strconv.ParseBool(value); err != nil {
			return errors.New("must be true or false")
		}
		return nil
	}}
}

func duration(name, help string, field func(*call) *ebb.Duration) param {
	return param{name, "string", help, func(c *call, value string) error { return field(c).UnmarshalText([]byte(value)) }}
}

var (
	idParam     = text("id", "The last part of the new resource's name.", func(c *call) *string { return &c.id })
	periodParam = text("period", "A year, month or day in UTC, such as 2027-01. The default is all time.",
		func(c *call) *string { return &c.usage.Period })
	pageTokenParam = text("page_token", "The next_page_token of the previous page.", func(c *call) *string { return &c.paging.Token })
	pageSizeParam  = count("page_size", fmt.Sprintf("At most %d. The default is %d.", service.MaxPageSize, service.DefaultPageSize),
		func(c *call) *int { return &c.paging.Size })
	linesParam = count("lines", fmt.Sprintf("For each replica; at most %d. The default is %d.", service.MaxLogLines, service.DefaultLogLines),
		func(c *call) *int { return &c.logs.Lines })
	timeoutParam = duration("timeout", "How long until the operation fails and is undone. The default is 30m.",
		func(c *call) *ebb.Duration { return &c.timeout })
	waitParam = duration("wait", "How long to wait for it to finish; at most 2m.", func(c *call) *ebb.Duration { return &c.wait })
	maskParam = param{"update_mask", "string", "The fields to change, separated by commas.", func(c *call, value string) error {
		c.mask = ebb.ParseMask(value)
		return nil
	}}
	requestIDParam = param{"request_id", "string", "A random ID. Repeating the request with it within a day returns the first reply.",
		func(c *call, value string) error {
			if c.options.RequestID = value; len(value) > maxRequestID {
				return fmt.Errorf("is longer than %d characters", maxRequestID)
			}
			return nil
		}}
	validateOnlyParam = boolean("validate_only", "Check the request and change nothing.", func(c *call) *bool { return &c.options.ValidateOnly })
)
