package auth

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	issuerTimeout = 10 * time.Second
	// maxVerified bounds the cache of tokens whose signatures have been checked.
	maxVerified = 4096
)

// identifyRun checks a token that a CI service has signed. An issuer is asked for its keys only if a rule admits
// what the token claims, so a stranger cannot choose whom the controller calls.
func (a *Authenticator) identifyRun(keys *index, token string, sum hash) (*ebb.Caller, error) {
	keys.mu.Lock()
	known := keys.verified[sum]
	keys.mu.Unlock()
	if known != nil {
		return known, nil
	}

	var standard jwt.Claims
	var claims ebb.RunClaims
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.RS256})
	if err == nil {
		payload := signed.UnsafePayloadWithoutVerification()
		if err = json.Unmarshal(payload, &standard); err == nil {
			err = json.Unmarshal(payload, &claims)
		}
	}
	if err != nil {
		return nil, ebb.Errorf(ebb.Unauthenticated, "the token is neither one of this controller's nor a workload identity token: %.200v", err)
	}
	caller := claims.Caller()
	for _, rule := range keys.rules {
		if rule.Admits(standard.Issuer, standard.Audience, claims) {
			caller.Grants = append(caller.Grants, ebb.Given{Grant: rule.Grant, Source: rule.Name})
		}
	}
	if len(caller.Grants) == 0 {
		return nil, ebb.Errorf(ebb.Unauthenticated, "no ebb_trust_rule admits %.300q from %.200q with the audience %.200q and the organisation ID %.80q",
			claims.Subject, standard.Issuer, slices.Clip(standard.Audience[:min(len(standard.Audience), 3)]), claims.OrganizationID+claims.OwnerID)
	}
	if caller.ExpireTime, err = a.issuers.verify(standard.Issuer, token); err != nil {
		return nil, err
	}

	keys.mu.Lock()
	defer keys.mu.Unlock()
	if len(keys.verified) >= maxVerified {
		clear(keys.verified)
	}
	keys.verified[sum] = &caller
	return &caller, nil
}

// issuers has a verifier for each issuer that has answered. Each follows its issuer's keys by itself.
type issuers struct {
	mu        sync.Mutex
	verifiers map[string]*oidc.IDTokenVerifier
}

// verify checks a token's signature and times, and returns when it expires.
func (s *issuers) verify(issuer, token string) (time.Time, error) {
	ctx, cancel := context.WithTimeout(oidc.ClientContext(context.Background(), &http.Client{Timeout: issuerTimeout}), issuerTimeout)
	defer cancel()
	verifier, err := s.verifier(ctx, issuer)
	if err != nil {
		return time.Time{}, ebb.Errorf(ebb.Unavailable, "cannot ask %s for its keys: %.300v", issuer, err)
	}
	verified, err := verifier.Verify(ctx, token)
	if err != nil {
		return time.Time{}, ebb.Errorf(ebb.Unauthenticated, "the token from %s is not valid: %.300v", issuer, err)
	}
	return verified.Expiry, nil
}

func (s *issuers) verifier(ctx context.Context, issuer string) (*oidc.IDTokenVerifier, error) {
	s.mu.Lock()
	known := s.verifiers[issuer]
	s.mu.Unlock()
	if known != nil {
		return known, nil
	}
	provider, err := oidc.NewProvider(ctx, issuer)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.verifiers == nil {
		s.verifiers = map[string]*oidc.IDTokenVerifier{}
	}
	s.verifiers[issuer] = provider.Verifier(&oidc.Config{SkipClientIDCheck: true}) // each rule has its own audience
	return s.verifiers[issuer], nil
}
