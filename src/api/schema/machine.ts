import { Type } from "typebox";
import { LIMITS } from "../limits.js";
import { text, time } from "./parts.js";

const { Optional } = Type;

const size = (description: string): Type.TInteger => Type.Integer({ format: "int32", minimum: 0, description });

const addition = Type.Object(
  {
    requestedAt: time("When lastcall set out to add it."),
    token: Optional(text("The ClientToken of LaunchInstances. Absent when SetDesiredCapacity is used.", 64)),
    desired: size("The group's desired capacity just before."),
    units: size(
      "How much capacity is added: the retiring instance's weight, and any by which a weighted group was over its size.",
    ),
    base: size("The desired capacity without what any retirement added. No decrement goes below it."),
    known: text("The end of the id of each instance that the group had, to tell the new one.", LIMITS.knownInstances),
    outcome: Optional(
      text("Added, or Unknown if someone else changed the capacity meanwhile. Absent until it is settled.", 16),
    ),
  },
  { description: "The capacity that lastcall adds to the Auto Scaling group, at most once." },
);

const termination = Type.Object(
  {
    desired: size("The group's desired capacity just before."),
    decrement: Type.Boolean({ description: "The request also lowers the desired capacity." }),
    accepted: Optional(Type.Boolean({ description: "The group has taken the request, so it is never sent again." })),
  },
  { description: "The request that the Auto Scaling group end the instance." },
);

export const machineRecord = Type.Object(
  {
    provider: text("Who ends the machine: AWS, Karpenter, ClusterAPI or DeleteNode.", 32),
    replacementProviderID: Optional(text("The machine that was added to take this one's place.", 512)),
    furtherReplacements: Optional(
      Type.Array(text("A machine's providerID.", 512), {
        maxItems: 999,
        description: "In a weighted group, the other machines that were needed to make up this one's weight.",
      }),
    ),
    group: Optional(text("The instance's Auto Scaling group.", 255)),
    addition: Optional(addition),
    termination: Optional(termination),
  },
  {
    description:
      "What lastcall has asked of the machine's owner. It is written before each act, so that none is repeated.",
  },
);
