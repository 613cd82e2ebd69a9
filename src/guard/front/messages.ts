// What the main thread and the webhooks' thread say to each other.
import type { Credential } from "../credentials.js";
import type { Answer, EvictionRequest } from "../review.js";
import type { AnswerKind } from "./load-shedder.js";

export interface FrontSettings {
  listen: { host?: string; port: number };
  /** The user that lastcall is to the API server. */
  username: string;
  busyLimitMs: number;
}

/** What the webhooks' thread needs to answer without the main thread. */
export interface ClusterFacts {
  /** Some policy has the guard on. */
  guarding: boolean;
  /** Some node is being drained. */
  draining: boolean;
}

export type Question =
  { about: "eviction"; eviction: EvictionRequest; isRetry: boolean } | { about: "sleep"; namespace: string };

export interface AnswerRecord {
  kind: AnswerKind;
  seconds: number;
  pod: string;
  cause?: string;
}

export type LogLevel = "debug" | "error";

export type ToFront =
  | { type: "accept"; tokens: string[] }
  | { type: "present"; credential: Credential }
  | { type: "facts"; facts: Partial<ClusterFacts> }
  | { type: "sleep"; namespace: string; value: string | undefined }
  | { type: "provisional"; id: number; answer: Answer }
  | { type: "reply"; id: number; value: unknown }
  | { type: "failure"; id: number; error: string }
  | { type: "close" };

export type FromFront =
  | { type: "listening" }
  | { type: "serving" }
  | { type: "question"; id: number; question: Question }
  | { type: "answered"; record: AnswerRecord }
  | { type: "log"; level: LogLevel; fields: object; text: string };
